"""Labels and types of columns that need care of their own."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.data.encoding import Encoding
from harmonium.data.targets import without_targets
from harmonium.storage.model_file import read_document, write_document

BACKEND = get_backend("cpu", 1)
N = 60
AMOUNTS = np.linspace(1, 9, N)


@pytest.fixture
def learn(tmp_path):
    """The encoding as a model file gives it back, and the encoded table."""

    def learn(X, visible="auto"):
        encoding, table = Encoding.learn(BACKEND, X, visible)
        write_document(tmp_path / "columns", encoding.document())
        return Encoding.from_document(read_document(tmp_path / "columns")), table

    return learn


@pytest.mark.parametrize("level", [["mean", "max"], [2020, 2021], pd.date_range("2020", periods=2)])
def test_multiindex_columns_are_matched_by_name(learn, level):
    frame = pd.DataFrame(np.c_[AMOUNTS, AMOUNTS**2], columns=pd.MultiIndex.from_product([["price"], level]))
    encoding, table = learn(frame)
    for later in frame.iloc[:, ::-1], frame.set_axis(["flat", "names"], axis=1):
        assert_array_equal(encoding.encode(BACKEND, later).matrix, table.matrix)
    assert encoding.decode(table.matrix, states=True)["price"].columns.astype(str)[1] in str(level[1])
    with pytest.raises(ValueError, match=r"missing the column \('price', "):
        encoding.encode(BACKEND, frame.iloc[:, :1])


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_a_target_is_left_out_of_the_features(frame_type):
    frame = frame_type({"x": [1.0, 2.0, 3.0], "y": [0, 1, None]})
    for y in frame["y"], frame[["y"]]:
        with pytest.warns(UserWarning, match="holds the target 'y'"):
            assert list(without_targets(frame, y).columns) == ["x"]
    assert without_targets(frame, frame["y"] + 1) is frame


@pytest.mark.parametrize("others", [["EU"], ["APAC", "EU"]])
@pytest.mark.parametrize("library", [pd, pl])
def test_a_declared_na_is_a_category(learn, library, others):
    declared = [*others, "NA", "?"]
    text = library.DataFrame({"region": declared * 3})
    frame = text.astype("category") if library is pd else text.cast(pl.Enum(declared))
    encoding, table = learn(frame)
    assert encoding.categories[0].tolist() == [*others, "NA"]
    assert list(encoding.decode(table.matrix, states=True)["region"])[: len(others) + 1] == [*others, "NA"]
    for later in frame, text:
        filled = encoding.fill(encoding.encode(BACKEND, later), np.zeros_like(table.matrix), states=False)
        assert list(filled["region"]) == [*others, "NA", others[0]] * 3
    assert encoding.encode_given(BACKEND, {"region": "NA"}, 1).gaps is None


def test_na_stays_a_gap_for_a_model_without_that_category(learn):
    text = pd.DataFrame({"region": ["EU", "APAC", "NA"]})
    assert learn(text)[0].encode(BACKEND, text.astype("category")).gaps.tolist() == [[0], [0], [1]]


DAYS = pd.to_datetime(["2023-03-01", "2024-08-02", "2025-12-03"] * (N // 3))


@pytest.mark.parametrize(
    "dates",
    [
        DAYS.date,
        DAYS.astype(str),
        DAYS.strftime("%Y-%m-%dT09:30:00Z"),
        DAYS.tz_localize("UTC").astype(object),
        DAYS.to_period("W"),
        DAYS.to_period("Q").astype(str),
    ],
)
def test_dates_are_ignored_unless_asked_for(learn, dates):
    frame = pd.DataFrame({"x": AMOUNTS}).assign(day=pd.Series(dates, dtype=dates.dtype).mask(AMOUNTS < 2))
    assert learn(frame)[0].column_units == ["gaussian", "ignored"]
    assert len(learn(frame, {"day": "categorical"})[0].categories[1]) == 3


PRICES = pa.table({"price": pa.array([None] * 3 + [Decimal(f"{x:.2f}") for x in AMOUNTS], pa.decimal128(4, 2))})


@pytest.mark.parametrize(
    ("frame", "largest"),
    [
        (PRICES.to_pandas(), "500.00"),
        (PRICES.to_pandas(types_mapper=pd.ArrowDtype), "99.99"),
        (pl.DataFrame(PRICES), "99.99"),
    ],
)
def test_filled_decimals_keep_their_type(learn, frame, largest):
    encoding, table = learn(frame)
    values = np.resize((np.array([[1.234], [2], [500]]) - encoding.means) / encoding.deviations, (N + 3, 1))
    filled = encoding.fill(table, values, states=False)["price"]
    assert filled.dtype == frame["price"].dtype
    assert list(map(str, filled[:3])) == ["1.23", "2.00", largest]
    assert list(filled[3:]) == list(frame["price"][3:])
    assert isinstance(encoding.decode(values, states=True)["price"][0], float)


def test_filled_cells_stop_at_zero_where_no_value_is_negative(learn):
    encoding, _ = learn(np.c_[AMOUNTS, AMOUNTS - 2, AMOUNTS])
    later, low = np.array([[np.nan] * 3, [1, 1, -1]]), np.full((2, 3), -9, np.float32)
    filled = encoding.fill(encoding.encode(BACKEND, later), low, states=True)
    assert np.sign(filled[0]).tolist() == [0, -1, -1]
    assert encoding.fill(encoding.encode_given(BACKEND, later, 2), low, states=True)[0].max() < 0

    document = encoding.document()
    with pytest.raises(ValueError, match="contradicts itself"):
        Encoding.from_document(document | {"never_negative": np.ones(2, np.uint8)})
    del document["never_negative"]
    older = Encoding.from_document(document)
    assert older.fill(older.encode(BACKEND, later), low, states=True)[0].max() < 0


@pytest.mark.parametrize("rows", [[7], [7, 50]])
def test_outliers_that_set_a_columns_scale_are_named(rows):
    frame = pd.DataFrame({"id": range(N), "claims": np.r_[np.zeros(N - 5), 1:5, 1e6], "age": 10 * AMOUNTS})
    frame.loc[rows, "age"], frame.loc[1, "age"] = 9999, np.nan
    model, weights = hm.RBM(2, visible={"claims": "gaussian"}, n_epochs=1, random_state=0), np.ones(N)
    weights[0] = 0
    with pytest.warns(UserWarning, match="9999 at row 7, column 'age'") as caught:
        model.fit(frame, sample_weight=weights)
    assert len(caught) == 1
    weights[rows] = 0
    model.fit(frame, sample_weight=weights)


@pytest.mark.parametrize("grades", [["low", "mid", "high"], ["low", "high"], [30, 10, 20]])
def test_samples_keep_the_order_of_categories(learn, grades):
    texts = list(map(str, grades))
    for frame in (
        pd.DataFrame({"day": DAYS[:6], "grade": pd.Categorical(np.resize(grades, 6), grades, ordered=True)}),
        pl.DataFrame({"grade": pl.Series(texts * 2, dtype=pl.Enum(texts))}),
    ):
        encoding, table = learn(frame)
        samples = encoding.decode(table.matrix, states=True)["grade"]
        assert (samples.dtype, list(samples)) == (frame["grade"].dtype, list(frame["grade"]))
    with pytest.raises(ValueError, match="contradicts itself"):
        Encoding.from_document(encoding.document() | {"orders": [[0, [0] * len(grades)]]})


@pytest.mark.parametrize("dtype", ["int64", "Int64", "category", object])
def test_long_codes_keep_their_digits_or_are_refused(dtype):
    codes = 123_456_789_012_345_001 + np.arange(60) % 4
    frame = pd.DataFrame({"store": pd.Series(codes).astype(dtype), "size": np.arange(60) % 2 * 1e20})
    with pytest.raises(ValueError, match=r"'store'.*Convert it to text"):
        Encoding.learn(BACKEND, frame)
    encoding, _ = Encoding.learn(BACKEND, frame.astype({"store": str}))
    assert encoding.categories[0].tolist() == [*map(str, codes[:4])]
