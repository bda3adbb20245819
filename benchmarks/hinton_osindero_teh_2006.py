"""Hinton, Osindero & Teh (2006), "A fast learning algorithm for deep belief nets", on MNIST."""

import numpy as np
from papers import reproduce

import harmonium as hm
from harmonium.plots import image_grid


def labels(setting):
    model = hm.DeepClassifier((500, 500, 2000), pretraining="dbn", n_epochs=100, random_state=setting.seed)
    model.fit(setting.train, setting.train_labels)

    def samples():
        rows = [model.sample(16, given=digit, random_state=int(digit)) for digit in model.classes_]
        return image_grid(np.vstack(rows), n_columns=16)

    setting.save("dbn-samples", samples)
    return "DBN 784-500-500-2000 with label units, error", "1.25%", setting.error(model)


if __name__ == "__main__":
    reproduce(__doc__, [labels])
