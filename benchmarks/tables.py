"""Measure harmonium on real tables: imputation beside missForest, the scikit-learn drop-in, and ratings."""

import numpy as np
import pandas as pd
from runner import command_line, in_fresh_process, measure, peak_bytes, timed
from scipy import ndimage, sparse
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split

import harmonium as hm
from harmonium.data.readers import read_table

TABLES = "vote.arff", "bfi.csv", "credit-g.arff"
MOST_CATEGORIES = 10


def with_hidden_cells(frame, seed):
    hidden = (np.random.default_rng(seed).random(frame.shape) < 0.2) & frame.notna().to_numpy()
    return frame.mask(hidden), hidden


def share_wrong(frame, filled, hidden):
    counted = hidden & (frame.nunique() <= MOST_CATEGORIES).to_numpy()
    return np.mean(frame.to_numpy(object)[counted] != filled.to_numpy(object)[counted])


def miss_forest(frame, seed):
    """Four rounds of 100-tree forests, from the column with the fewest gaps on (Stekhoven & Bühlmann 2012)."""
    levels = {
        name: np.sort(column.dropna().unique())
        for name, column in frame.items()
        if column.nunique() <= MOST_CATEGORIES or column.dtype.kind not in "if"
    }
    codes = pd.DataFrame(
        {
            name: column.map({v: k for k, v in enumerate(levels[name])}) if name in levels else column
            for name, column in frame.astype(object).items()
        }
    ).astype(float)
    filled = codes.fillna(
        {name: column.mode()[0] if name in levels else column.mean() for name, column in codes.items()}
    )
    for _ in range(4):
        for name, gaps in sorted(codes.isna().items(), key=lambda item: item[1].sum()):
            if gaps.any():
                kind, others = (
                    RandomForestClassifier if name in levels else RandomForestRegressor,
                    filled.drop(columns=name),
                )
                forest = kind(100, max_features="sqrt", n_jobs=-1, random_state=seed).fit(
                    others[~gaps], codes[name][~gaps]
                )
                filled.loc[gaps, name] = forest.predict(others[gaps])
    return pd.DataFrame(
        {name: levels[name][column.astype(int)] if name in levels else column for name, column in filled.items()}
    )


def imputation(arguments):
    """Wrong categorical cells after hiding a fifth of the known ones, over five masks."""
    contenders = {
        "harmonium": lambda table, seed: hm.RBM(random_state=seed).fit(table).impute(table),
        "missForest": miss_forest,
    }
    for name in TABLES:
        frame, found = read_table(arguments.data / "tables" / name), {key: [] for key in contenders}
        frame = frame.loc[:, np.not_equal(hm.RBM(n_epochs=1).fit(frame).visible_units_, "ignored")]
        for seed in range(arguments.seed, arguments.seed + 5):
            table, hidden = with_hidden_cells(frame, seed)
            for key, impute in contenders.items():
                if key == "harmonium" or seed - arguments.seed < arguments.peer_masks:
                    filled, seconds = timed(impute, table, seed)
                    found[key].append((share_wrong(frame, filled, hidden), seconds))
        for key, runs in found.items():
            if runs:
                print(f"{name}, {key}, {len(runs)} masks: " + "{:.1%} wrong, {:.1f} s".format(*np.mean(runs, axis=0)))


def drop_in(arguments):
    """scikit-learn's digits example: RBM features of shifted digits into logistic regression, over five seeds."""
    images, labels = load_digits().images / 16, load_digits().target
    shifted = [ndimage.shift(images, (0, *step), order=0) for step in [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]]
    rows = np.concatenate(shifted).reshape(-1, 64).astype(np.float32)
    train, test, y_train, y_test = train_test_split(rows, np.tile(labels, 5), test_size=0.2, random_state=0)
    for kind in neural_network.BernoulliRBM, hm.BernoulliRBM:
        runs, _ = [], kind(n_iter=1).fit(train[:20])
        for seed in range(arguments.seed, arguments.seed + 5):
            rbm = kind(100, learning_rate=0.06, n_iter=10, random_state=seed)
            features, seconds = timed(rbm.fit_transform, train)
            classifier = LogisticRegression(solver="newton-cg", alpha=1 / 6_000).fit(features, y_train)
            runs.append((classifier.score(rbm.transform(test), y_test), seconds))
        print(f"{kind.__module__}: " + "accuracy {:.2%}, RBM {:.3f} s".format(*np.mean(runs, axis=0)))


def synthetic_ratings(n_users, n_items, n_ratings, seed):
    """Stars from five hidden tastes, a bias for each user and item, and noise. Some items are far more popular."""
    rng = np.random.default_rng(seed)
    cells = np.unique(
        rng.integers(n_users, size=n_ratings) * n_items + (n_items * rng.random(n_ratings) ** 2).astype(int)
    )
    users, items = (part.astype(np.int32) for part in np.divmod(cells, n_items))
    stars = (
        3.4 + rng.normal(0, 0.3, n_users)[users] + rng.normal(0, 0.4, n_items)[items] + rng.normal(0, 0.5, len(cells))
    )
    for _ in range(5):
        stars += rng.normal(0, 0.6, n_users)[users] * rng.normal(0, 0.6, n_items)[items]
    return users, items, stars.round().clip(1, 5).astype(np.float32)


def fit_ratings(seed):
    shape = 100_000, 20_000
    users, items, stars = synthetic_ratings(*shape, 5_300_000, seed)
    known = np.random.default_rng(seed + 1).random(len(stars)) < 0.95
    matrix = sparse.csr_array((stars[known], (users[known], items[known])), shape)
    model, seconds = timed(hm.RBM(absent="unknown", random_state=seed).fit, matrix)
    predicted, peak = model.predict_ratings(matrix, users[~known], items[~known]), peak_bytes()
    ones, rows = np.ones(len(stars)), np.arange(len(stars))
    design = sparse.hstack([sparse.csr_array((ones, (rows, ids))) for ids in (users, items)], format="csr")
    by_offsets = Ridge(4).fit(design[known], stars[known]).predict(design[~known])
    ours, theirs = (np.sqrt(np.mean((guess - stars[~known]) ** 2)) for guess in (predicted, by_offsets))
    return f"{matrix.nnz:,} ratings: RMSE {ours:.3f}, offsets {theirs:.3f}, {seconds:.0f} s, peak {peak / 1e6:,.0f} MB"


def ratings(arguments):
    """100,000 users × 20,000 items: error on held-out ratings, and the whole process's peak memory."""
    print(in_fresh_process(fit_ratings, arguments.seed))


def clusters(arguments):
    """Two Gaussian clusters 15 standard deviations apart: the smaller one's share of the data and of the samples."""
    rng = np.random.default_rng(arguments.seed)
    cases = (1, 1, 0.5, 1e-6), (2, 2, 0.2, 1.0), (3, 1, 0.2, 1.0), (10, 10, 0.3, 1e6), (40, 40, 0.3, 1.0)
    for n_columns, n_apart, share, scale in cases:
        direction, is_far = (np.arange(n_columns) < n_apart) * n_apart**-0.5, rng.random(2_000) < share
        rows = scale * (rng.normal(size=(2_000, n_columns)) + 15 * np.outer(is_far, direction))
        model, seconds = timed(hm.RBM(random_state=arguments.seed).fit, rows)
        places = model.sample(4_000) / scale @ direction
        shares = f"data {is_far.mean():.1%}, samples {np.mean(places > 7.5):.1%}"
        between = f"{np.mean(abs(places - 7.5) < 3):.1%} between"
        print(f"{n_columns} columns, apart in {n_apart}, scale {scale:g}: {shares}, {between}, {seconds:.1f} s")


if __name__ == "__main__":
    parser = command_line(__doc__, "tables/")
    parser.add_argument("--peer-masks", type=int, default=5, help="run missForest on only this many masks")
    measure(parser, [imputation, drop_in, ratings, clusters])
