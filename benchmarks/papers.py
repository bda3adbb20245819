"""What the scripts that reproduce papers share: the data, the clock and the table."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mnist import grey_images, labels, sampled
from runner import chosen, command_line

N_VALIDATION_ROWS = 10_000


class Setting(NamedTuple):
    train: np.ndarray
    train_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray
    seed: int
    pictures: Path | None
    models: Path | None

    def error(self, classifier):
        self.keep(classifier)
        return f"{1 - classifier.score(self.test, self.test_labels):.2%}"

    def likelihood(self, model):
        self.keep(model)
        return str(model.log_likelihood(sampled(self.test)))

    def keep(self, model):
        if self.models:
            self.models.mkdir(parents=True, exist_ok=True)
            model.save(self.models / f"{type(model).__name__}-{model.hidden_layer_sizes_[-1]}.safetensors")

    def save(self, name, picture):
        """`picture` is a function, called only if pictures are wanted."""
        if self.pictures:
            self.pictures.mkdir(parents=True, exist_ok=True)
            picture().save(self.pictures / f"{name}.png", optimize=True)


def reproduce(description, experiments):
    """Each experiment takes a `Setting`, and returns its title, the published figure and ours."""
    by_name = {experiment.__name__: experiment for experiment in experiments}
    parser = command_line(description, "MNIST's IDX files in mnist/")
    parser.add_argument("--validation", action="store_true", help="score the last 10,000 training images instead")
    parser.add_argument("--pictures", type=Path, help="a folder to draw into")
    parser.add_argument("--models", type=Path, help="a folder for the classifiers and generative models")
    arguments, names = chosen(parser, by_name)

    images, digits = grey_images(arguments.data), labels(arguments.data)
    if arguments.validation:
        split = -N_VALIDATION_ROWS
        parts = images[:split], digits[:split], images[split:], digits[split:]
    else:
        parts = images, digits, grey_images(arguments.data, "t10k"), labels(arguments.data, "t10k")
    setting = Setting(*parts, arguments.seed, arguments.pictures, arguments.models)

    print("| Model | Published | harmonium | Minutes | Processor minutes |\n|---|---|---|---|---|")
    for name in names:
        wall, processor = time.perf_counter(), time.process_time()
        cells = by_name[name](setting)
        minutes = (time.perf_counter() - wall) / 60, (time.process_time() - processor) / 60
        print("| {} | {} | {} | {:.1f} | {:.1f} |".format(*cells, *minutes))
