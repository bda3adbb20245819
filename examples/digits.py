"""Train on scikit-learn's digits, print the held-out log-likelihood, and draw filters and samples."""

import sys

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import harmonium as hm
from harmonium.plots import image_grid

path = sys.argv[1] if len(sys.argv) > 1 else "demo.png"
train, test = train_test_split(load_digits().data >= 8, test_size=0.2, random_state=0)

rbm = hm.RBM(n_hidden=64, random_state=0).fit(train)

rates = (train.sum(axis=0) + 1) / (len(train) + 2)
independent = hm.RBM.from_parameters(np.zeros((64, 1)), np.log(rates / (1 - rates)), [0])
print("Held-out log-likelihood per image:", rbm.log_likelihood(test))
print("With independent pixels:          ", independent.log_likelihood(test))

filters, samples = image_grid(rbm.weights_.T, zoom=6), image_grid(rbm.sample(64), zoom=6)
picture = Image.new("RGB", (filters.width + 24 + samples.width, filters.height), "white")
picture.paste(filters)
picture.paste(samples, (filters.width + 24, 0))
picture.save(path)
print(f"Wrote {path}: filters on the left, samples on the right.")
