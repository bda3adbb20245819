"""The speed table's rows for the command line, each beside a script that does the job with scikit-learn."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn import neural_network
from works import BATCH_SIZE, OTHER, SAMPLING, TRAINING, work

_FOLDER = tempfile.TemporaryDirectory()
FOLDER = Path(_FOLDER.name)
_START = "import pickle, numpy as np; model = pickle.load(open('peer.pickle', 'rb'))\n"


def python(*arguments, **options):
    """A call of a fresh interpreter in `FOLDER`."""
    return lambda: subprocess.run([sys.executable, *arguments], cwd=FOLDER, check=True, capture_output=True, **options)


def harmonium(line, **options):
    return python("-m", "harmonium", *line.split(), **options)


def _beside(case, line, model, peer, script):
    np.save(FOLDER / "rows.npy", case.rows)
    model.save(FOLDER / "model.safetensors")
    (FOLDER / "peer.pickle").write_bytes(pickle.dumps(peer))
    return harmonium(line), {"scikit-learn": python("-c", _START + script)}


def _with_rbm(case, line, script):
    peer = neural_network.BernoulliRBM(case.n_hidden, batch_size=BATCH_SIZE, n_iter=1).fit(case.some)
    return _beside(case, line, case.rbm, peer, script)


@work("harmonium fit", TRAINING)
def _(case):
    script = "pickle.dump(model.set_params(n_iter=5).fit(np.load('rows.npy')), open('new.pickle', 'wb'))"
    return _with_rbm(case, f"fit rows.npy -o new.safetensors --hidden {case.n_hidden} --epochs 5", script)


@work("harmonium sample", SAMPLING)
def _(case):
    script = (
        "x = np.zeros((100, 784), np.float32)\nfor _ in range(1000): x = np.float32(model.gibbs(x))\nnp.save('out', x)"
    )
    return _with_rbm(case, "sample model.safetensors -n 100 --steps 1000 -o out.npy", script)


@work("harmonium transform", OTHER)
def _(case):
    script = "np.save('out', model.transform(np.load('rows.npy')))"
    return _with_rbm(case, "transform model.safetensors rows.npy -o out.npy", script)


@work("harmonium predict", OTHER)
def _(case):
    peer = neural_network.MLPClassifier((case.n_hidden,) * 2, activation="logistic", max_iter=1)
    script = "np.save('out', model.predict(np.load('rows.npy')))"
    line = "predict model.safetensors rows.npy -o out.npy"
    return _beside(case, line, case.classifier, peer.fit(case.some, case.labels[: len(case.some)]), script)
