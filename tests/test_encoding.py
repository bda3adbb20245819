"""Tables to unit states and back."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

from harmonium import UnseenValueWarning
from harmonium.backends import get_backend
from harmonium.data.alphabets import RNA
from harmonium.data.encoding import Encoding
from harmonium.data.fasta import write_fasta
from harmonium.storage.model_file import read_document, write_document

BACKEND = get_backend("cpu", 1)
N = 40
NAN = np.nan


def learn(X, *settings, **named):
    return Encoding.learn(BACKEND, X, *settings, **named)


def states_of(table):
    return np.float32(table.matrix.toarray() if sparse.issparse(table.matrix) else table.matrix)


def cycle(*values):
    return [values[row % len(values)] for row in range(N)]


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    columns = {
        "user_id": np.arange(N) + 2**40,
        "colour": cycle("red", "green", "blue"),
        "vote": cycle("y", "n"),
        "income": rng.normal(3e4, 1e4, N),
        "age": rng.permutation(N) + 18,
        "stars": pd.array(cycle(1, 2, 5, 5), "Int64"),
        "smokes": cycle(True, False, False),
        "size": pd.Categorical(cycle("S", "M"), ["S", "M", "L"]),
        "comment": [f"Remark number {row}" for row in range(N)],
    }
    return pd.DataFrame(columns, index=range(100, 100 + N))


@pytest.fixture
def gappy(survey):
    frame = survey.astype({"smokes": "boolean", "age": "Int64"})
    for row, name in enumerate(frame.columns[1:-1]):
        frame.loc[100 + row, name] = None
    return frame


@pytest.mark.parametrize(
    ("cells", "kind", "categories"),
    [
        (cycle(0, 1), "binary", None),
        (cycle(0), "binary", None),
        (cycle(True, False, None), "binary", None),
        (cycle(-1, 1), "binary", [-1, 1]),
        (cycle(0.25, 7.5), "binary", [0.25, 7.5]),
        (cycle("yes", " no", "no ", "?", "NA", "", None, pd.NA, NAN), "binary", ["no", "yes"]),
        (cycle(1, 1.0, "1", "1.0", "1,0", 2, "3"), "categorical", [1, 2, 3]),
        (cycle("2", "10", "more"), "categorical", [2, 10, "more"]),
        (cycle("None", "Na", "K"), "categorical", ["K", "Na", "None"]),
        (cycle(*[f"{month:02}" for month in range(1, 13)]), "categorical", [f"{m:02}" for m in range(1, 13)]),
        (cycle(*range(10)), "categorical", list(range(10))),
        (cycle(7), "categorical", [7]),
        (cycle("same"), "categorical", ["same"]),
        (cycle(*range(11)), "gaussian", None),
        (cycle(0.1, 0.5, 0.9), "gaussian", None),
        (cycle("0,5", "1,250", "2"), "gaussian", None),
        (cycle(2.5), "categorical", [2.5]),
        (list(range(N)), "gaussian", None),
        (cycle(None), "ignored", None),
        (cycle(NAN), "ignored", None),
        ([f"name {row}" for row in range(N)], "ignored", None),
        ([f"{row:05}" for row in range(N)], "ignored", None),
        ([str(10**18 + row) for row in range(N)], "ignored", None),
        (pd.date_range("2020", periods=N), "ignored", None),
    ],
)
def test_each_column_decides(cells, kind, categories):
    encoding, table = learn(pd.DataFrame({"x": cells, "other": np.linspace(-3, 3, N)}))
    assert encoding.column_units == [kind, "gaussian"]
    assert (None if encoding.categories[0] is None else encoding.categories[0].tolist()) == categories
    assert np.isfinite(table.matrix).all()
    again = encoding.encode(BACKEND, encoding.decode(states_of(table), states=True))
    known = True if table.gaps is None else table.gaps == 0
    np.testing.assert_allclose(again.matrix * known, table.matrix, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "values", "is_ignored"),
    [
        *[(name, range(N), True) for name in ("id", "PassengerId", "patient ID", "Unnamed: 0", "rownames", "No")],
        *[(name, range(N), False) for name in ("year", "lipid", "COVID", "heat_index", "NO", 0)],
        ("user_id", cycle(*range(20)), True),
        ("tweet_id", 10**18 + np.arange(N), True),
        ("group_id", cycle(1, 2, 3), False),
        ("index", np.linspace(1, 2, N), False),
    ],
)
def test_an_identifier_needs_both_the_name_and_the_values(name, values, is_ignored):
    encoding, _ = learn(pd.DataFrame({name: values, "bit": cycle(0, 1)}))
    assert (encoding.column_units[0] == "ignored") == is_ignored


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, bool])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_binary_input_is_scanned_once_and_not_copied(dtype, form, monkeypatch):
    X, scans, rows = form(np.eye(5, dtype=dtype)), [], BACKEND.rows
    monkeypatch.setattr(BACKEND, "rows", lambda *arguments: scans.append(1) or rows(*arguments))
    encoding, table = learn(X)
    assert (len(scans), table.gaps, encoding.column_units) == (1, None, ["binary"] * 5)
    if form is np.asarray:
        assert np.shares_memory(table.matrix, X)
    elif dtype is not bool:
        assert table.matrix is X


@pytest.mark.parametrize("values", [(0, 1), (-1, 1), np.linspace(-3, 3, 101)])
def test_wide_arrays_take_no_python_loop_over_columns(values):
    X, calls = np.random.default_rng(0).choice(values, (30, 5000)), []
    learn(X[:, :9])
    sys.setprofile(lambda *event: calls.append(1))
    try:
        encoding, table = learn(X)
        encoding.decode(states_of(table), encoding.encode(BACKEND, X), states=False)
    finally:
        sys.setprofile(None)
    assert len(calls) < X.shape[1]


def test_arrays_import_no_frame_library():
    code = (
        "import sys, harmonium.data.encoding as e, harmonium.backends as b;"
        "model, table = e.Encoding.learn(b.get_backend('cpu', 1), [['a', 1], ['b', 2], [None, 3]]);"
        "model.fill(table, table.matrix, states=False); assert not {'pandas', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pixels_and_grey_values_with_gaps_are_binary_and_get_means():
    pixels = np.array([[0, 255, NAN], [200, 130, 0]])
    for X, scale in (pixels, 255), (pixels / 255, 1):
        encoding, table = learn(X)
        assert (encoding.pixel_scale, table.rows.high, table.gaps.tolist()) == (scale, 1, [[0, 0, 1], [0, 0, 0]])
        filled = encoding.fill(table, np.full((2, 3), 0.25, np.float32), states=False)
        np.testing.assert_array_equal(filled, np.nan_to_num(X, nan=0.25 * scale))
    encoding, _ = learn(pixels)
    unscaled = encoding.encode(BACKEND, pixels / 255)
    assert encoding.decode(np.ones((2, 3), np.float32), unscaled, states=False).max() == 1


def test_an_override_leaves_the_other_pixels_as_they_are():
    X = np.array([[0, 255, 3], [200, 130, 4], [255, 0, 5]], np.uint8)
    encoding, table = learn(X, {2: "categorical"})
    assert encoding.column_units == ["binary", "binary", "categorical"]
    np.testing.assert_allclose(table.matrix, np.c_[X[:, :2] / 255, np.eye(3)], 1e-6)
    np.testing.assert_array_equal(encoding.decode(table.matrix, states=True), X)


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1e-3, 1e9)])
def test_gaussian_columns_are_standardised_on_any_scale(scale, shift):
    unit = np.random.default_rng(0).normal(size=(N, 2))
    unit[0, 0] = NAN
    encoding, table = learn(unit * scale + shift)
    expected = (unit - np.nanmean(unit, axis=0)) / np.nanstd(unit, axis=0)
    np.testing.assert_allclose(table.matrix, np.nan_to_num(expected), atol=1e-3)
    np.testing.assert_allclose(encoding.scale, np.nanstd(unit, axis=0) * scale, 1e-3)
    np.testing.assert_allclose(encoding.decode(table.matrix, states=True)[1:], unit[1:] * scale + shift, 1e-5)


def test_spins_and_other_plus_minus_ones():
    X = np.array([[-1, 1, -1], [1, 1, -1]])
    means = np.float32([[0.25, 1, 0.75]])
    for visible, scale, shift, decoded in ("spin", 2, -1, [-0.5, 1, 0.5]), ("auto", 1, 0, [-1, 1, 1]):
        encoding, table = learn(X, visible)
        np.testing.assert_array_equal(table.matrix, X > 0)
        assert (set(encoding.scale), set(encoding.shift)) == ({scale}, {shift})
        assert encoding.decode(means, states=False).tolist() == [decoded]
    assert learn(X > 0, "spin")[0].decode(means, states=False).tolist() == means.tolist()
    with pytest.raises(ValueError, match="hold 0 at row 0, column 0"):
        learn(X, "spin")[0].encode(BACKEND, X > 0)


def test_a_frame_comes_back_as_it_went_in(survey):
    encoding, table = learn(survey)
    assert encoding.summary() == "9 columns: 2 binary, 3 categorical, 2 Gaussian, 2 ignored ('user_id', 'comment')"
    assert encoding.widths.tolist() == [3, 1, 1, 1, 3, 1, 3]
    pd.testing.assert_frame_equal(encoding.decode(table.matrix, table, states=True), survey)
    samples = survey.drop(columns=["user_id", "comment"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(encoding.decode(table.matrix, states=True), samples, check_categorical=False)
    means = encoding.decode(0.25 + table.matrix / 2, table, states=False)
    assert (set(means["smokes"]), means["age"].dtype) == ({0.25, 0.75}, float)
    pd.testing.assert_frame_equal(means[["colour", "vote", "stars"]], survey[["colour", "vote", "stars"]])


def test_a_polars_frame_comes_back_as_one(survey, gappy):
    whole, holed = (pl.from_pandas(frame).cast({"size": pl.Enum(["S", "M", "L"])}) for frame in (survey, gappy))
    encoding, table = learn(whole)
    np.testing.assert_array_equal(table.matrix, learn(survey)[1].matrix)
    assert_frame_equal(encoding.decode(table.matrix, table, states=True), whole)
    assert_frame_equal(encoding.fill(encoding.encode(BACKEND, holed), table.matrix, states=False), whole)
    samples = whole.drop("user_id", "comment")
    assert_frame_equal(encoding.decode(table.matrix, states=True), samples)


def test_fill_replaces_gaps_and_nothing_else(survey, gappy):
    encoding, truth = learn(survey)
    before, table = gappy.copy(), encoding.encode(BACKEND, gappy)
    np.testing.assert_array_equal(table.gaps[:7], np.repeat(np.eye(7), encoding.widths, axis=1))
    assert not (table.matrix * table.gaps).any()
    filled = encoding.fill(table, np.where(table.gaps, truth.matrix, 0.3).astype(np.float32), states=False)
    pd.testing.assert_frame_equal(filled, survey.astype(gappy.dtypes))
    pd.testing.assert_frame_equal(filled.mask(gappy.isna()), before, check_exact=True)
    pd.testing.assert_frame_equal(gappy, before)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("string"),
        lambda frame: frame.astype({"income": pd.SparseDtype(float, 0)}),
        lambda frame: frame.set_axis([0] * N).set_axis(pd.MultiIndex.from_product([range(3)] * 2), axis=1),
    ],
)
def test_fill_keeps_unusual_types_and_labels(gappy, convert):
    frame = convert(gappy)
    encoding, table = learn(frame)
    filled = encoding.fill(table, table.matrix, states=False)
    assert (list(filled.dtypes), filled.isna().any(axis=None)) == (list(frame.dtypes), False)
    assert filled.columns.equals(frame.columns)
    pd.testing.assert_frame_equal(filled[7:], frame[7:], check_exact=True)
    assert encoding.decode(table.matrix, states=True).shape == (N, len(encoding.widths))


def test_filled_cells_are_spelled_like_their_neighbours():
    columns = {"n": ["1,0", "2,0", "3,0", "?"], "x": ["0,5", "1,5", " 4 ", ""], "b": [True, False, True, None]}
    encoding, table = learn(pd.DataFrame(columns))
    filled = encoding.fill(table, np.tile(np.float32([0, 1, 0, 0, 0.9]), (4, 1)), states=False)
    assert filled.iloc[2:].to_numpy().tolist() == [["3,0", " 4 ", True], ["2,0", "2", True]]
    assert filled.iloc[3, 2] is True


@pytest.mark.parametrize(
    "form", [np.array, sparse.csc_matrix, np.ma.masked_invalid, lambda X: np.array(X, object), np.ndarray.tolist]
)
@pytest.mark.parametrize("other", [[1, 0, 1], [0.1, 7.3, -2]])
def test_gaps_in_every_kind_of_array(form, other):
    X = np.c_[[0, NAN, 1], other]
    X.flags.writeable = False
    encoding, table = learn(form(X))
    filled = encoding.fill(table, np.full((3, 2), 0.6, np.float32), states=False)
    assert sparse.issparse(filled) == (form is sparse.csc_matrix)
    np.testing.assert_array_equal(filled.toarray() if sparse.issparse(filled) else filled, np.nan_to_num(X, nan=1))


def test_columns_are_matched_by_name(survey):
    encoding, table = learn(survey)
    other = survey[survey.columns[:0:-1]].assign(extra=[[row] for row in range(N)])
    shuffled = encoding.encode(BACKEND, other)
    np.testing.assert_array_equal(shuffled.matrix, table.matrix)
    pd.testing.assert_frame_equal(encoding.decode(table.matrix, shuffled, states=True), other)
    for unnamed in survey.to_numpy(), pd.DataFrame(survey.to_numpy()):
        np.testing.assert_array_equal(encoding.encode(BACKEND, unnamed).matrix, table.matrix)


def test_an_empty_column_of_floats_takes_words(survey):
    encoding, truth = learn(survey)
    filled = encoding.fill(encoding.encode(BACKEND, survey.assign(colour=NAN)), truth.matrix, states=False)
    pd.testing.assert_frame_equal(filled, survey)


@pytest.mark.parametrize(
    "form",
    [
        dict,
        pd.Series,
        lambda cells: pd.DataFrame([cells]),
        lambda cells: pl.DataFrame([cells] * 3),
        lambda cells: {"colour": ["blue"] * 3, "age": 30.5, "vote": None},
        lambda cells: [None, "blue", "?", NAN, 30.5, None, None, "", None],
    ],
)
def test_given_cells_are_kept_and_the_rest_is_free(survey, form):
    encoding, truth = learn(survey)
    given = encoding.encode_given(BACKEND, form({"age": 30.5, "colour": "blue"}), 3)
    assert np.flatnonzero(given.gaps[0] == 0).tolist() == [0, 1, 2, 5]
    expected = encoding.decode(truth.matrix[:3], states=True).assign(colour="blue", age=30.5)
    pd.testing.assert_frame_equal(encoding.fill(given, truth.matrix[:3], states=True), expected)


def test_one_given_row_of_a_frame_is_repeated_with_its_other_columns(survey, gappy):
    encoding, truth = learn(survey)
    samples = encoding.fill(encoding.encode_given(BACKEND, gappy[:1], 3), truth.matrix[:3], states=True)
    assert samples["colour"].tolist() == ["red", "green", "blue"]
    assert samples["comment"].tolist() == ["Remark number 0"] * 3


def test_probabilities_name_the_units(survey):
    encoding, table = learn(survey[["colour", "vote", "income"]])
    found = encoding.probabilities(table, table.matrix)
    assert list(found) == ["colour=blue", "colour=green", "colour=red", "vote=y", "income"]
    pd.testing.assert_series_equal(found["income"], survey["income"])


def test_codes_number_the_states(survey):
    encoding, table = learn([["b", "y", 1], ["a", "n", 0], ["c", None, 0]])
    assert encoding.codes(table).tolist() == [[1, 1, 1], [0, 0, 0], [2, 2, 0]]
    with pytest.raises(ValueError, match="sequence_identity=None"):
        Encoding.codes(*learn(survey))


def test_a_large_one_hot_matrix_is_sparse():
    X = np.random.default_rng(0).integers(0, 100, (1000, 50)).astype(np.float32)
    X[0, 0] = NAN
    encoding, table = learn(X, "categorical")
    assert (table.matrix.format, table.matrix.nnz) == ("csr", X.size - 1)
    np.testing.assert_array_equal(encoding.encode(BACKEND, X[:9]).matrix, table.matrix[:9].toarray())


def test_alignments(tmp_path):
    sequences = ["ACGU", "AC-U", "aNGT"]
    write_fasta(tmp_path / "family.fasta", sequences)
    for arguments in [tmp_path / "family.fasta"], [sequences, "categorical"]:
        encoding, table = learn(*arguments)
        assert (encoding.alphabet, encoding.n_units, table.gaps) == (RNA, 20, None)
        assert encoding.codes(table).tolist() == [[1, 2, 3, 4], [1, 2, 0, 4], [1, 0, 3, 4]]
    for given in "g??-", ["g", None, NAN, "-"], ["g??-"] * 3:
        samples = encoding.fill(encoding.encode_given(BACKEND, given, 3), table.matrix, states=True)
        assert ["".join(row) for row in samples] == ["gCG-", "gC--", "g-G-"]
    assert learn(sequences)[0].alphabet is None
    assert learn(["yny", "nyn"], "categorical")[0].alphabet is None
    with pytest.raises(ValueError, match="fitted on sequences"):
        encoding.encode(BACKEND, np.zeros((1, 4)))


def test_ratings_are_only_the_stored_entries():
    X = sparse.coo_array(([0, 4, 2, NAN], ([0, 0, 1, 1], [0, 1, 1, 0])), (3, 2))
    encoding, table = learn(X, absent="unknown")
    assert table.matrix.toarray().tolist() == [[1, 0, 0, 0, 0, 1], [0, 0, 0, 0, 1, 0], [0] * 6]
    means = np.tile(np.float32([0.5, 0.5, 0, 0, 0.5, 0.5]), (3, 1))
    assert encoding.decode(means, table, states=False).tolist() == [[1, 3]] * 3
    assert encoding.fill(table, means, states=False).tolist() == [[0, 4], [1, 2], [1, 3]]
    for given in [NAN, 4], {1: 4}:
        assert encoding.fill(encoding.encode_given(BACKEND, given, 3), means, states=False).tolist() == [[1, 4]] * 3
    with pytest.raises(ValueError, match="hold 3 at row 0, column 1"):
        encoding.encode(BACKEND, sparse.csr_array([[0, 3]]))
    with pytest.raises(ValueError, match="more than one rating at row 1, column 0"):
        learn(sparse.coo_array(([1, 2], ([1, 1], [0, 0]))), absent="unknown")


def test_ratings_take_memory_in_proportion_to_their_number():
    rng = np.random.default_rng(0)
    places = np.arange(100_000), rng.integers(0, 20_000, 100_000)
    X = sparse.csr_array((rng.integers(1, 6, 100_000), places))
    learn(X[:9], absent="unknown")
    tracemalloc.start()
    learn(X, absent="unknown")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * X.nnz


def test_a_new_number_in_a_guessed_column_counts_as_missing(survey):
    later = survey.assign(stars=cycle(1, 2, 3))
    encoding, _ = learn(survey)
    with pytest.warns(UnseenValueWarning, match="hold 3 at row 2, column 'stars'"):
        table = encoding.encode(BACKEND, later)
    assert table.gaps[2].sum() == 3
    pd.testing.assert_frame_equal(encoding.fill(table, table.matrix, states=False), later)
    with pytest.raises(ValueError, match=r"hold 3 at row 2, column 'stars'.*knows 1, 2, 5"):
        learn(survey, {"stars": "categorical"})[0].encode(BACKEND, later)


def test_a_category_is_the_same_in_single_and_double_precision():
    X = np.array([[0.1], [7.3]])
    assert learn(X)[0].encode(BACKEND, np.float32(X)).matrix.tolist() == [[0], [1]]


def test_encodings_for_parameters():
    assert Encoding.for_parameters(3, "auto").column_units == ["binary"] * 3
    assert Encoding.for_parameters(6, "categorical", 3).widths.tolist() == [3, 3]
    assert Encoding.for_parameters(10, "categorical", RNA).alphabet == RNA
    mixed = Encoding.for_parameters(5, ["spin", "categorical", "gaussian"], [None, ["z", "a", "m"], None])
    assert (mixed.scale.tolist(), mixed.shift.tolist()) == ([2, 1, 1, 1, 1], [-1, 0, 0, 0, 0])
    table = mixed.encode(BACKEND, [[-1, "z", 2.5]])
    assert table.matrix.tolist() == [[0, 1, 0, 0, 2.5]]
    assert mixed.decode(table.matrix, states=True).tolist() == [[-1, "z", 2.5]]
    for arguments, message in ((7, "categorical", 3), "6 units"), ((4, "categorical"), "Give `categories`"):
        with pytest.raises(ValueError, match=message):
            Encoding.for_parameters(*arguments)


def test_the_document_restores_everything(gappy, tmp_path):
    encoding, table = learn(gappy)
    write_document(tmp_path / "model", encoding.document())
    restored = Encoding.from_document(read_document(tmp_path / "model"))
    np.testing.assert_array_equal(restored.encode(BACKEND, gappy).matrix, table.matrix)
    pd.testing.assert_frame_equal(*(either.decode(table.matrix, states=True) for either in (restored, encoding)))
    wide = Encoding.for_parameters(300_000, "categorical", 3).document()
    assert len(json.dumps(wide, default=lambda array: None)) < 1000


@pytest.mark.parametrize(
    "damage",
    [
        {"kinds": None},
        {"kinds": np.full(9, 9, np.uint8)},
        {"lists": [["a"]]},
        {"labels": ["a"]},
        {"deviations": np.zeros(2)},
        {"container": "os"},
        {"dtype_names": []},
        {"alphabet": RNA},
        {"absent": "unknown"},
    ],
)
def test_a_damaged_document_is_refused(survey, damage):
    with pytest.raises(ValueError, match="description of the columns"):
        Encoding.from_document(learn(survey)[0].document() | damage)


def with_cell(frame, name, value):
    frame = frame.astype({name: object})
    frame.loc[103, name] = value
    return frame


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: with_cell(frame, "colour", "pink"), "'pink' at row 3, column 'colour'.*'blue', 'green', 'red'"),
        (lambda frame: with_cell(frame, "vote", 1), "hold 1 at row 3, column 'vote'"),
        (lambda frame: with_cell(frame, "income", "lots"), "text 'lots' at row 3, column 'income'"),
        (lambda frame: with_cell(frame, "stars", "few"), "text 'few' at row 3, column 'stars'"),
        (lambda frame: with_cell(frame, "income", "1,234"), "row 3, column 'income'.*thousands"),
        (lambda frame: with_cell(frame, "income", np.inf), "infinity at row 3, column 'income'"),
        (lambda frame: with_cell(frame, "income", 1e300), r"1e\+300 at row 3, column 'income'"),
        (lambda frame: frame.drop(columns="age"), "missing the column 'age'"),
        (lambda frame: frame.rename(columns={"vote": "age"}), "Columns 2 and 4.*duplicate name 'age'"),
        (lambda frame: frame.to_numpy()[:, :3], "X has 3 features, but RBM is expecting 9 features as input"),
        (lambda frame: frame[:0], "empty"),
    ],
)
def test_a_bad_later_table_is_named_with_its_place(survey, change, message):
    with pytest.raises(ValueError, match=message):
        learn(survey)[0].encode(BACKEND, change(survey), owner="RBM")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: learn(with_cell(frame, "income", "lots")), "text 'lots' at row 3, column 'income'"),
        (lambda frame: learn(frame, {"colour": "gaussian"}), "text 'red' at row 0, column 'colour'"),
        (lambda frame: learn(frame, {"colour": "spin"}), "two values, but column 'colour' holds 'blue', 'green'"),
        (lambda frame: learn(frame, {"stars": "binary"}), r"\[0, 1\], but the data hold 5 at row 2, column 'stars'"),
        (lambda frame: learn(frame, {"color": "binary"}), "visible names 'color'"),
        (lambda frame: learn(frame, ["binary"]), "1 entries for 9 columns"),
        (lambda frame: learn(frame, "complex"), "visible must be"),
        (lambda frame: learn(frame, absent="unknown"), "sparse matrices"),
        (lambda frame: learn(frame[["user_id", "comment"]]), "No column is left.*'user_id', 'comment'"),
        (lambda frame: learn(frame["age"]), "Reshape your data"),
        (lambda frame: learn([[1, 0], [1]]), "Row 1 .* has length 1"),
        (lambda frame: learn(["ACG", "AC"]), "Row 1 .* Align"),
        (lambda frame: learn(np.eye(2) * 1j), "Complex data"),
        (lambda frame: learn(np.empty((2, 0))), r"0 feature\(s\)"),
        (lambda frame: learn("table.csv"), "Read the file first"),
        (lambda frame: learn(sparse.csr_array([[0, 1], [np.inf, 0]])), "infinity at row 1, column 0"),
        (lambda frame: learn(np.eye(2))[0].encode(BACKEND, [[0, 1], [-1, 1]]), "hold -1 at row 1, column 0"),
        (lambda frame: learn(frame)[0].encode_given(BACKEND, {"color": "red"}, 1), "given names 'color'"),
        (lambda frame: learn(frame)[0].encode_given(BACKEND, frame[:2], 3), "given has 2 rows"),
    ],
)
def test_a_bad_call_names_its_cause(survey, call, message):
    with pytest.raises(ValueError, match=message):
        call(survey)


@pytest.mark.parametrize("strays", [["abc"], ["#DIV/0!"] * 3, ["."] * 15])
def test_stray_text_among_a_few_whole_numbers_is_refused(strays):
    frame = pd.DataFrame({"answer": ["1"] * 3 + strays + cycle("1", "2", "3")})
    with pytest.raises(ValueError, match=f"text '{strays[0]}' at row 3, column 'answer'"):
        learn(frame)
    assert strays[0] in learn(frame, "categorical")[0].categories[0].tolist()


@pytest.mark.parametrize("answers", [["5+"], ["<1"], ["4 or more"], ["refused"] * 2])
def test_a_range_or_a_recurring_word_among_a_few_whole_numbers_is_an_answer(answers):
    cells = answers + cycle("1", "2", "3")
    assert learn(pd.DataFrame({"a": cells}))[0].categories[0].tolist() == [1, 2, 3, answers[0]]
    with pytest.raises(ValueError, match=f"'zzz' at row {len(cells)}"):
        learn(pd.DataFrame({"a": [*cells, "zzz"]}))


@pytest.mark.parametrize("form", ["{:,.2f}", "${}", "{} €", "{}%"])
def test_amounts_that_pass_for_text_are_reported(form):
    frame = pd.DataFrame({"a": cycle(0, 1), "price": [form.format(100 * row) for row in range(N)]})
    with pytest.warns(UserWarning, match="column 'price'.* count as text"):
        learn(frame)


def test_texts_that_look_alike_are_one_category():
    encoding, _ = learn(pd.DataFrame({"town": cycle("São Paulo", "Sa\u0303o\xa0Paulo", "São  Paulo", "Oslo")}))
    assert encoding.categories[0].tolist() == ["Oslo", "São Paulo"]


def test_case_and_spaces_in_names_count_only_where_they_tell_columns_apart():
    frame = pd.DataFrame({"Home town": cycle("Oslo", "Rome", "Bern"), "x": cycle(0, 1), "X": cycle(1, 1, 0)})
    encoding, table = learn(frame)
    retyped = frame.rename(columns={"Home town": " home\xa0TOWN"}).iloc[:, ::-1]
    assert np.array_equal(states_of(encoding.encode(BACKEND, retyped)), states_of(table))
    assert states_of(encoding.encode_given(BACKEND, {"home town": "Rome"}, 1)).tolist() == [[0, 0, 1, 0, 0]]
    with pytest.raises(ValueError, match="missing the column 'X'"):
        encoding.encode(BACKEND, frame.drop(columns="X"))


def test_probabilities_keep_every_digit_of_known_measurements():
    values = np.r_[NAN, np.arange(1, N) ** 3 / 7]
    encoding, table = learn(values[:, None])
    assert encoding.probabilities(table, states_of(table))[:, 0].tolist() == [encoding.means[0], *values[1:]]


def test_a_frame_of_ratings_is_filled_as_a_frame():
    encoding, _ = learn(sparse.csr_array([[1.0, 2.0]]), absent="unknown")
    table = encoding.encode(BACKEND, pd.DataFrame([[2, NAN]], ["Ann"], ["Up", "Jaws"]))
    filled = encoding.fill(table, np.full((1, 4), 0.5, np.float32), states=False)
    assert filled.to_dict("index") == {"Ann": {"Up": 2, "Jaws": 1.5}}


@pytest.mark.parametrize(("X", "remedy"), [({"a": [1]}, "data frame"), (pl.LazyFrame({"a": [1]}), "collect")])
def test_what_is_not_yet_a_frame_is_refused_with_the_remedy(X, remedy):
    with pytest.raises(ValueError, match=remedy):
        learn(X)
