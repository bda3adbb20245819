"""Salakhutdinov & Hinton (2009), "Deep Boltzmann machines", on MNIST."""

from papers import reproduce

import harmonium as hm
from harmonium.plots import image_grid


def bound(setting):
    model = hm.DeepBoltzmannMachine((500, 1000), random_state=setting.seed).fit(setting.train)
    setting.save("dbm-samples", lambda: image_grid(model.sample(96, n_steps=10_000), n_columns=16))
    return "DBM 784-500-1000, likelihood bound", "−84.62", setting.likelihood(model)


def classifier(setting):
    settings = {"pretraining": "dbm", "pretraining_epochs": 30, "n_epochs": 80, "input_dropout": 0.4}
    model = hm.DeepClassifier((500, 1000), **settings, random_state=setting.seed)
    return "DBM classifier, error", "0.95%", setting.error(model.fit(setting.train, setting.train_labels))


if __name__ == "__main__":
    reproduce(__doc__, [bound, classifier])
