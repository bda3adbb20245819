import gzip
import io
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from harmonium.data import delimited
from harmonium.data.readers import read_table
from harmonium.data.writers import TABLE_EXTENSIONS, write_table

VALUES = [[1, 0, 0.5], [0, 1, 0.25], [1, 1, 0]]
ROWS = "1,0,0.5\n0,1,0.25\n1,1,0\n"
CLEAN = "a,b,c\n" + ROWS
IMAGES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


def idx(array, type_code=0x08, shape=None):
    shape = shape or array.shape
    return struct.pack(f">2xBB{len(shape)}I", type_code, len(shape), *shape) + array.tobytes()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def npy_header(shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "dtype"),
    [
        (idx(IMAGES), np.uint8),
        (idx(IMAGES.astype(">f4"), 0x0D), np.float32),
        (npy(IMAGES), np.uint8),
        (npy(np.asfortranarray(IMAGES.astype(">i2"))), np.int16),
    ],
    ids=["idx", "idx of floats", "npy", "npy in another byte and axis order"],
)
def test_images_become_rows(read, content, dtype):
    for rows in read(content, "images"), read(gzip.compress(content), "IMAGES.GZ"):
        assert rows.dtype == dtype
        assert rows.tolist() == [list(range(12)), list(range(12, 24))]


DAMAGED_FILES = [
    ("x", idx(IMAGES)[:-1], "cut short after 23 of the 24 bytes"),
    ("x", idx(IMAGES)[:9], "ends inside its IDX header"),
    ("x", idx(IMAGES) + b"\0", "goes on after the 2 x 3 x 4 values"),
    ("x", idx(IMAGES, shape=(2**32 - 1,) * 3), "more than the file can hold"),
    ("x.gz", gzip.compress(idx(IMAGES, shape=(10**6, 28, 28))), "claims 1000000 x 28 x 28"),
    ("x", idx(IMAGES[:0]), "table is empty"),
    ("x", idx(IMAGES.ravel()), "flat list of 24 values"),
    ("x.gz", gzip.compress(idx(IMAGES))[:-5], "gzip data is cut short"),
    ("x.gz", gzip.compress(idx(IMAGES))[:-8] + bytes(8), "CRC check failed"),
    ("x.csv.gz", CLEAN.encode(), "drop the .gz"),
    ("x.csv", gzip.compress(CLEAN.encode()), "end its name in .gz"),
    ("x.csv", CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ("x.npy", npy_header((10**12, 784)), "claims 1000000000000 x 784"),
    ("x.npy", npy(IMAGES)[:30], "header is cut short"),
    ("x.npy", npy(np.array([[{}]])), "holds object, not real numbers"),
]


@pytest.mark.parametrize(("name", "content", "message"), DAMAGED_FILES, ids=[case[2] for case in DAMAGED_FILES])
def test_a_damaged_file_is_named_with_its_fault(read, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(content, name)


SAVED_FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": "  a  b     c\n  1  0   0.5 \n  0  1  0.25\n  1  1     0\n",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'a,b,c\n1,0,"0,5"\n0,1,"0,25"\n1,1,0\n',
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n \f\n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "booleans": "a,b,c\nTRUE,False,0.5\nFALSE,True,0.25\nTRUE,1,0\n",
    "pandas index": pd.DataFrame(VALUES, columns=list("abc")).to_csv(),
    "pandas index twice": ",Unnamed: 0,a,b,c\n0,0,1,0,0.5\n1,1,0,1,0.25\n2,2,1,1,0\n",
    "R write.csv": '"","a","b","c"\n"x",1,0,0.5\n"y",0,1,0.25\n"z",1,1,0\n',
    "R write.table": '"a" "b" "c"\n"1" 1 0 0.5\n"2" 0 1 0.25\n"3" 1 1 0\n',
    "np.savetxt": "# " + CLEAN.replace(",", " "),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("by_cell", [False, True])
def test_a_table_reads_the_same_however_it_was_saved(read, monkeypatch, form, by_cell):
    if by_cell:
        monkeypatch.setattr(delimited, "_parse_quickly", lambda block, layout: None)
    table = read(SAVED_FORMS[form])
    assert list(table.columns) == ["a", "b", "c"]
    assert table.to_numpy().tolist() == VALUES


@pytest.mark.parametrize("form", ["clean", "aligned with spaces", "decimal commas", "empty rows", "R write.csv"])
def test_usual_forms_take_the_fast_parser(read, monkeypatch, form):
    monkeypatch.delattr(delimited, "_parse_by_cell")
    assert read(SAVED_FORMS[form]).shape == (3, 3)


@pytest.mark.parametrize("title", ["Votes\n", "Votes,,\n,,\n", "Votes; all\nYear,1994\n\n", "sep=,\n"])
def test_a_title_is_skipped_with_a_warning(read, title):
    with pytest.warns(UserWarning, match="Skipped lines? 1.* as a title"):
        table = read(title + CLEAN)
    assert table.to_dict("list") == {"a": [1, 0, 1], "b": [0, 1, 1], "c": [0.5, 0.25, 0]}


@pytest.mark.parametrize(
    ("text", "values"),
    [(ROWS, VALUES), ("0,1\n1,1\n", [[0, 1], [1, 1]]), ("1\n0\n", [[1], [0]]), ("-1e2 300", [[-100, 300]])],
)
def test_without_a_header_every_row_is_data(read, text, values):
    assert read(text).tolist() == values


def test_an_empty_last_column_without_a_name_is_dropped_with_a_warning(read):
    with pytest.warns(UserWarning, match="only columns 1 to 3"):
        assert read(ROWS.replace("\n", ",\n")).tolist() == VALUES


def test_whole_numbers_are_stored_compactly_but_not_as_pixels(read):
    assert read("0,255\n1.0,7\n").dtype == np.int16
    assert read("0,32768\n").tolist() == [[0, 32768]]


@pytest.mark.parametrize("index", [False, True])
def test_the_column_numbers_of_pandas_are_a_header(read, index):
    with pytest.warns(UserWarning, match="--no-header"):
        assert read(pd.DataFrame(VALUES).to_csv(index=index)).to_numpy().tolist() == VALUES


def test_the_caller_can_settle_whether_there_is_a_header(read):
    assert read("0,1,2\n" + ROWS, header=False).tolist() == [[0, 1, 2], *VALUES]
    assert list(read("base,2019,2020\n" + ROWS, header=True).columns) == ["base", "2019", "2020"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "table is empty"),
        ("a,b,c\n\n", "table is empty"),
        (CLEAN + "\n1,,0\n", r"line 6, column 2 \('b'\): the cell is empty"),
        (CLEAN + "1,0,\n", "line 5, column 3 .*empty"),
        (CLEAN + "NA,NA,NA\n", "line 5, column 1 .*'NA' marks a missing value"),
        ("nan,nan,nan\n" + ROWS, "line 1, column 1: 'nan' marks a missing value"),
        (CLEAN + "1,yes,0\n", "line 5, column 2 .*'yes' is not a finite number"),
        (CLEAN + "1,-inf,0\n", "line 5, column 2 .*'-inf' is not a finite number"),
        (CLEAN + "1,1e999,0\n", "line 5, column 2 .*'1e999' is too large"),
        ("a,b,c\nyes,no,no\n" + ROWS, "line 2, column 1 .*'yes'"),
        ("1,O,1\n" + ROWS, "line 1, column 2: 'O' .*pass --header"),
        ("x,y,1\n" + ROWS, "line 1, column 1: 'x' .*pass --header"),
        ("1;0;1\n" + ROWS, "line 1 has .*cells: 1 instead of 3"),
        (CLEAN + "1,0\n", "line 5 has .*cells: 2 instead of 3"),
        (CLEAN + "1,0,1,1\n", "line 5 has .*cells: 4 instead of 3"),
        ("1,0,1,1\n" + ROWS, "line 1 has .*cells: 4 instead of 3"),
        ("1,0\n" + ROWS, "line 1 has .*cells: 2 instead of 3"),
        (CLEAN + '1,0,"1\n0,0,0\n', "line 5, column 3"),
        (CLEAN + "1,0,1\x002\n", "line 5 holds binary data"),
        ("a,b,a\n" + ROWS, "line 1, column 3: the name 'a' is used twice"),
        ("a,,c\n" + ROWS, "line 1, column 2: the name is missing"),
        ("a,b,\n" + ROWS, "line 1 names 2 of the 3 columns"),
        (",b,c\n" + ROWS, "no name for the first column"),
        ("b,c\n0.5,1,0\n0.7,0,1\n", "no name for the first column"),
        (",b,c\n0,1,0\n,0,1\n", "no name for the first column"),
        ("share\n0,5\n1,0\n", "one name above two columns"),
        ("a\tb\n1,234\t1\n", "line 2, column 1 .*decimal mark or a thousands separator"),
        ("a;b\n0,5;1.234\n", "line 2, column 2 .*decimal mark or a thousands separator"),
    ],
)
def test_a_fault_in_a_table_is_named_with_its_place(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text)


def test_columns_are_picked_by_name_and_the_others_may_hold_text(read):
    with pytest.warns(UserWarning, match="does not have: 'note'"):
        table = read(",B,note,a\n0,1,fine,0\n1,0.5,,1\n", columns=["a", "b"])
    assert table.to_dict("split")["data"] == [[0, 1], [1, 0.5]]
    assert list(table.columns) == ["a", "b"]


def test_letter_case_counts_where_it_tells_columns_apart(read):
    assert read("x,X\n0,1\n", columns=["X", "x"]).to_numpy().tolist() == [[1, 0]]
    with pytest.raises(ValueError, match=r"lacks the model's 'X' \(it has 'y'\)"):
        read("x,y\n0,1\n", columns=["X", "x"])


@pytest.mark.filterwarnings("ignore:Ignored columns")
def test_an_ignored_column_does_not_hide_a_short_row(read):
    with pytest.raises(ValueError, match="line 5 has the wrong number of cells"):
        read(CLEAN + "1,0\n", columns=["a", "b"])


def test_blocks_join_up_and_keep_their_line_numbers(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 80)
    bits = "1;0\n" * 60
    assert read(bits + "0,5;300\n").tolist() == [[1, 0]] * 60 + [[0.5, 300]]
    with pytest.raises(ValueError, match=r"line 61 has .*cells: 3 instead of 2"):
        read(bits + "1;0;1\n" + bits)


@pytest.mark.parametrize("extension", [*TABLE_EXTENSIONS, ".CSV"])
def test_written_rows_read_back(tmp_path, extension):
    rows = np.random.default_rng(0).random((5, 4), dtype=np.float32)
    write_table(tmp_path / f"rows{extension}", rows)
    assert_array_equal(read_table(tmp_path / f"rows{extension}").astype(np.float32), rows)


def test_names_stay_text_in_a_spreadsheet_and_read_back(tmp_path):
    names = ["=1+1", "-x", "@y", "a,b", "'q"]
    write_table(tmp_path / "rows.csv", pd.DataFrame([[1.0, 0, 1, 0, 1]], columns=names))
    assert (tmp_path / "rows.csv").read_text() == "'=1+1,'-x,'@y,\"a,b\",'q\n1,0,1,0,1\n"
    assert list(read_table(tmp_path / "rows.csv").columns) == names


def test_an_unknown_extension_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match="unknown format"):
        write_table(tmp_path / "rows.xlsx", np.ones((1, 1)))
    assert not list(tmp_path.iterdir())
