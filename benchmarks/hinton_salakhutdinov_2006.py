"""Hinton & Salakhutdinov (2006), "Reducing the dimensionality of data with neural networks", on MNIST."""

import numpy as np
from papers import reproduce
from PIL import Image, ImageDraw
from sklearn.decomposition import PCA

import harmonium as hm
from harmonium.plots import image_grid


def autoencoder(setting):
    model = hm.DeepAutoencoder((1000, 500, 250, 30), n_epochs=60, random_state=setting.seed).fit(setting.train)

    def reconstructions():
        images, pca = setting.test[np.unique(setting.test_labels, return_index=True)[1]], PCA(30).fit(setting.train)
        rows = images, model.reconstruct(images), pca.inverse_transform(pca.transform(images))
        return image_grid(np.vstack(rows), n_columns=len(images), limits=(0, 1))

    setting.save("autoencoder-reconstructions", reconstructions)
    return "Autoencoder 784-1000-500-250-30, squared error per image", "3.00", f"{-model.score(setting.test):.2f}"


def classifier(setting):
    model = hm.DeepClassifier((500, 500, 2000), n_epochs=50, random_state=setting.seed)
    return "Classifier 784-500-500-2000, error", "1.2%", setting.error(model.fit(setting.train, setting.train_labels))


def plane(setting):
    model = hm.DeepAutoencoder((1000, 500, 250, 2), n_epochs=10, random_state=setting.seed).fit(setting.train)
    setting.save("autoencoder-plane", lambda: scatter(model.transform(setting.test), setting.test_labels))
    return "Autoencoder 784-1000-500-250-2, squared error per image", "a picture", f"{-model.score(setting.test):.1f}"


def scatter(points, digits, side=640):
    """A colour for each digit, which is written at the median of its points."""
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    places, picture = (points - low) / (high - low) * side, Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(picture)
    for (x, y), digit in zip(places, digits, strict=True):
        pen.ellipse((x - 1, y - 1, x + 1, y + 1), f"hsl({36 * int(digit)}, 80%, {35 + 25 * (digit % 2)}%)")
    for digit in np.unique(digits):
        middle = tuple(np.median(places[digits == digit], axis=0))
        pen.text(middle, str(digit), "black", anchor="mm", font_size=28, stroke_width=2, stroke_fill="white")
    return picture.quantize(32)


if __name__ == "__main__":
    reproduce(__doc__, [autoencoder, classifier, plane])
