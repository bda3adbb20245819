"""No input makes a kernel leave its arrays. test_runtime.py runs these tests with bounds checks compiled in."""

import copy
import sys
from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np
import pytest
from numba.core import config
from scipy import sparse

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.backends.cpu.kernels import identity

pytestmark = [
    pytest.mark.skipif(not config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning"),
]

SIZES = 1, 2, 3, 5, 15, 16, 17, 63, 64, 65, 130  # Around the edges of row groups and blocks.


@contextmanager
def within_bounds():
    """A compiled kernel cannot raise, so a failed check goes to this hook."""
    faults = []
    with mock.patch.object(sys, "unraisablehook", lambda fault: faults.append(fault.exc_value)):
        yield
    assert not faults, faults[0]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_table(rng, form):
    shape = max(2, pick(rng, *SIZES)), pick(rng, *SIZES)
    bits = rng.random(shape) < pick(rng, 0.02, 0.5, 0.98)
    if form in ("binary", "sparse"):
        return sparse.csr_array(bits) if form == "sparse" else bits.astype(pick(rng, bool, np.float32, np.float64))
    codes = rng.integers(1, pick(rng, 3, 6), shape)
    if form == "ratings":
        return sparse.csr_array(codes * (bits | np.eye(*shape, dtype=bool)))
    mixed = np.choose(np.arange(shape[1]) % 3, [rng.normal(size=shape), bits, codes])
    table = {"grey": rng.random(shape) * bits, "codes": codes, "real": rng.normal(size=shape), "mixed": mixed}[form]
    return np.where(rng.random(shape) < pick(rng, 0, 0.2), np.nan, table)


def random_model(rng):
    """Fitted, with its table and labels."""
    form = pick(rng, "binary", "sparse", "grey", "codes", "real", "mixed", "ratings")
    X, sizes = random_table(rng, form), [pick(rng, *SIZES) for _ in range(rng.integers(1, 4))]
    y, edges = np.arange(X.shape[0]) % pick(rng, 2, 65), sparse.random(*[X.shape[1]] * 2, 0.1, random_state=0)
    shallow = {
        "hidden": pick(rng, "binary", "binary", "spin", "gaussian", "relu"),
        "method": pick(rng, "cd", "pcd", "pt", "ptt"),
        "sequence_identity": 0.8 if form in ("binary", "codes") else None,
    }
    pretraining = pick(rng, "rbm", "dbn", "dbm", None)
    model = pick(
        rng,
        hm.RBM(sizes[0], **shallow),
        hm.BoltzmannMachine(sizes[0], inference=pick(rng, "gibbs", "mean_field"), **shallow),
        hm.BoltzmannMachine(0, method=pick(rng, "pcd", "pseudo_likelihood"), visible_mask=(edges + edges.T) > 0),
        hm.DeepBoltzmannMachine(sizes, method=pick(rng, "pcd", "pt", "ptt")),
        hm.DeepAutoencoder(sizes),
        hm.DeepBeliefNetwork(sizes),
        hm.DeepClassifier(sizes, pretraining=pretraining),
        hm.DeepRegressor(sizes, pretraining=pretraining),
        hm.BernoulliRBM(sizes[0], n_iter=1) if form in ("binary", "sparse") else hm.RBM(sizes[0]),
    )
    model = hm.RBM(sizes[0], absent="unknown") if form == "ratings" else model
    settings = {"n_epochs": 2, "batch_size": pick(rng, *SIZES[3:]), "n_chains": pick(rng, *SIZES), "random_state": 0}
    settings |= {"validation_fraction": pick(rng, 0, 0.3), "n_threads": pick(rng, 1, 3), "warm_start": True}
    model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
    print(f"{model} on a {form} table of shape {X.shape}")
    return model, X, y


def use(model, X, y, rng, *, slices=True):
    """Call every method that the model has. Each may refuse its input."""
    count, (few, one) = pick(rng, *SIZES), (X[:3], X[:1]) if slices else (X, X)
    annealing = {"method": "two_sided", "n_temperatures": 3, "n_runs": count + 1}
    calls = [
        *((name, (X,), {}) for name in ("transform", "reconstruct", "predict", "gibbs")),
        *((name, (few,), {}) for name in ("impute", "free_energy", "pseudo_likelihood")),
        ("sample", (count,), {"n_steps": 2}),
        ("sample", (count, one), {"n_steps": 2}),
        ("log_likelihood", (few,), annealing),
        ("anneal", (count, 2), {}),
        ("predict_ratings", (X, [0], [0]), {}),
        ("partial_fit", (X, y), {}),
        ("fit", (X, y), {}),
    ]
    for name, arguments, options in calls:
        if hasattr(model, name):
            print(name)
            with within_bounds(), suppress(ValueError):
                getattr(model, name)(*arguments, **options)


def resized(value, old, new):
    """With `new` entries along every axis that had `old`."""
    if isinstance(value, list):
        return [resized(part, old, new) for part in value]
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "i" and value.shape == (old,):  # Classes must stay distinct.
        return np.arange(new)
    return value[np.ix_(*(np.arange(new if n == old else n) % max(n, 1) for n in value.shape))] if old else value


@pytest.mark.parametrize("fault", ["scalar", "vector load", "vector store", "bytes"])
def test_the_checks_catch_a_kernel_that_leaves_its_arrays(fault):
    backend = get_backend("cpu", 1)
    program, states = backend.program(), backend.real_states(16, 64)
    if fault == "scalar":
        program.read(states, backend.rows(np.ones((2, 64))), np.full((1, 16), 2))
    elif fault == "vector load":
        program.field(backend.real_states(16, 64), backend.zeros((64,)), [(states, backend.zeros((48, 64)))])
    elif fault == "vector store":
        program.write(states, np.zeros((16, 63), np.float32))
    else:
        program.call(identity._compare_tiles, 1, 0, np.zeros((2, 63), np.uint8), 0, np.zeros((2, 2), np.int64))
    with pytest.raises(AssertionError, match="out of bounds"), within_bounds():
        program.run(0, 1)


def test_any_model_on_any_table(case_seed):
    model, X, y = random_model(rng := np.random.default_rng(case_seed))
    with within_bounds(), suppress(ValueError):
        use(model.fit(X, y), X, y, rng)


def test_attributes_replaced_by_hand(case_seed):
    model, X, y = random_model(rng := np.random.default_rng(case_seed))
    with suppress(ValueError):
        model.fit(X, y)
    public = {name: value for name, value in vars(model).items() if name.endswith("_")}
    lengths = [n for value in public.values() if isinstance(value, np.ndarray) for n in value.shape]
    old, new = pick(rng, 0, *lengths, *getattr(model, "hidden_layer_sizes_", ())), pick(rng, *SIZES)
    # A layer that is resized in every parameter leaves a valid model, with chains and sums of the old size.
    share = pick(rng, 0.3, 1, 1)
    vars(model).update({name: resized(value, old, new) for name, value in public.items() if rng.random() < share})
    model.set_params(**dict.fromkeys({"n_hidden", "hidden_layer_sizes"} & set(model.get_params()), "auto"))
    print(f"{old} became {new}")
    use(model, X, y, rng)


def test_parameters_overwritten_in_place(case_seed):
    model, X, y = random_model(rng := np.random.default_rng(case_seed))
    with suppress(ValueError):
        model.fit(X, y)
    weights = getattr(model, "weights_", getattr(model, "components_", []))
    for matrix in weights if isinstance(weights, list) else [weights]:
        matrix[rng.random(matrix.shape) < 0.3] = pick(rng, np.nan, np.inf, -1e30, 1e30, 1e38, 1e4)
    use(model, X, y, rng)


def test_sparse_matrices_with_wrong_indices(case_seed):
    rng = np.random.default_rng(case_seed)
    X = random_table(rng, "ratings").astype(float)
    model = pick(rng, hm.RBM(3, n_epochs=1), hm.RBM(3, absent="unknown", n_epochs=1), hm.BernoulliRBM(3, n_iter=1))
    X = X if getattr(model, "absent", None) == "unknown" else X.sign()
    model.fit(X)
    X = copy.deepcopy(X.asformat(pick(rng, "csr", "csc")))
    numbers = pick(rng, X.indices, X.indptr)
    numbers[rng.integers(len(numbers))] = pick(rng, -1, 0, 63, *X.shape, 10**9)
    use(model, X, None, rng, slices=False)  # SciPy's own slicing would crash.
