import gzip
import io
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import xlsxwriter
from numpy.testing import assert_array_equal
from python_calamine import CalamineWorkbook
from scipy import sparse

from harmonium.data import delimited
from harmonium.data.grid import Grid
from harmonium.data.readers import read_labels, read_table
from harmonium.data.writers import TABLE_EXTENSIONS, write_table

VALUES = [[1, 0, 0.5], [0, 1, 0.25], [1, 1, 0]]
ROWS = "1,0,0.5\n0,1,0.25\n1,1,0\n"
CLEAN = "a,b,c\n" + ROWS
SURVEY = "id,town,age,score\n007,New York,31,1.5\n008,Zürich,,2.25\n009,,47,\n010,New York,52,-3\n"
SURVEY_COLUMNS = {
    "id": ["007", "008", "009", "010"],
    "town": ["New York", "Zürich", None, "New York"],
    "age": [31, None, 47, 52],
    "score": [1.5, 2.25, None, -3],
}
ARFF = """% A survey
@RELATION survey
@attribute id string
@attribute town {Zürich, 'New York', Oslo}
@attribute age integer
@attribute score real
@data
007,'New York',31,1.5
008, Zürich, ?, 2.25

009,?,47,?
010,'New York',52,-3
"""
IMAGES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, file_name="table.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


@pytest.fixture(params=["Arrow", "csv"])
def either_splitter(request, monkeypatch):
    if request.param == "csv":
        monkeypatch.setattr(delimited, "_split_quickly", lambda *arguments: None)


def columns_of(table):
    return {name: [None if pd.isna(value) else value for value in column] for name, column in table.items()}


def saved(save, *arguments, **keywords):
    stream = io.BytesIO()
    save(stream, *arguments, **keywords)
    return stream.getvalue()


def xlsx(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()


def parquet(table):
    return saved(lambda stream: pyarrow.parquet.write_table(table, stream))


def idx(array, type_code=0x08, shape=None):
    shape = shape or array.shape
    return struct.pack(f">2xBB{len(shape)}I", type_code, len(shape), *shape) + array.tobytes()


def npy(array):
    return saved(np.save, array)


def npy_header(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": shape})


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
    ("x.xlsx", CLEAN.encode(), "not a readable spreadsheet"),
    ("x.xlsx", xlsx(empty=[]), "table is empty"),
    ("x.xlsx", xlsx(twice=[["a", "a"], [1, 2]]), "row 1, column 2: the name 'a'"),
    ("x.parquet", parquet(pa.table({"a": [1]}))[:-9], "not a readable Parquet"),
    ("x.parquet", parquet(pa.table([[1], [2]], ["a", "a"])), "2 columns are named 'a'"),
    ("x.arff", ARFF.replace("47,?", "47").encode(), "line 11"),
    ("x.arff", ARFF.replace("009,?", "009,Rome").encode(), "Rome.*line 11"),
    ("x.mat", CLEAN.encode(), "save -v7"),
    ("x.mat", saved(scipy.io.savemat, {"images": IMAGES}), "'images' has 3 dimensions"),
    ("x.npz", saved(np.savez, a=IMAGES)[:-9], "not a readable .npz"),
    ("x.npz", saved(np.savez, a=np.array([[{}]])), "Object arrays cannot be loaded"),
    ("x.npz", saved(np.savez, a=IMAGES, b=VALUES), r"'a' .2 x 3 x 4., 'b' .3 x 3.. Name one with --table"),
]


@pytest.mark.parametrize(("name", "content", "message"), DAMAGED_FILES, ids=[case[2] for case in DAMAGED_FILES])
def test_a_damaged_file_is_named_with_its_fault(read, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(content, name)


SAVED_FORMS = {
    "clean": SURVEY,
    "tabs": SURVEY.replace(",", "\t"),
    "bars": SURVEY.replace(",", "|"),
    "semicolons": SURVEY.replace(",", ";"),
    "decimal commas": SURVEY.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": SURVEY.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": SURVEY.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in SURVEY.splitlines()),
    "quotes after spaces": SURVEY.replace("New York", ' "New York" '),
    "BOM and CRLF": "\ufeff" + SURVEY.replace("\n", "\r\n"),
    "CR": SURVEY.replace("\n", "\r"),
    "no last line end": SURVEY.strip(),
    "empty rows around": "\n,,,\n" + SURVEY + ",,,\n \f\n\n",
    "stray spaces": SURVEY.replace(",", " , ").replace("\n", "\xa0\n"),
    "trailing separators": SURVEY.replace("\n", ",,\n"),
    "empty first column": "".join("," + line for line in SURVEY.splitlines(keepends=True)),
    "marked gaps": SURVEY.replace("h,,", "h,NA,").replace("9,,47,", "9,?,47,#N/A"),
    "typographic minus": SURVEY.replace("-", "−"),
}


@pytest.mark.usefixtures("either_splitter")
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert columns_of(read(SAVED_FORMS[form])) == SURVEY_COLUMNS


@pytest.mark.parametrize("form", ["clean", "decimal commas", "all quoted", "BOM and CRLF", "no last line end"])
def test_usual_forms_take_the_fast_splitter(read, monkeypatch, form):
    monkeypatch.delattr(Grid, "of_rows")
    assert read(SAVED_FORMS[form]).shape == (4, 4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.XLSX", xlsx(blank=[], data=[[], list(SURVEY_COLUMNS), *zip(*SURVEY_COLUMNS.values(), strict=True)])),
        ("s.Parquet", parquet(pa.table(SURVEY_COLUMNS))),
        ("s.arff", ARFF),
        ("s.ARFF.gz", gzip.compress(("\ufeff" + ARFF.replace("\n", " \r\n")).encode())),
    ],
    ids=["xlsx", "parquet", "arff", "arff from Windows"],
)
def test_other_formats_give_the_same_table(read, name, content):
    assert columns_of(read(content, name)) == SURVEY_COLUMNS


def test_nominal_numbers_of_arff_are_categories(read):
    table = read("@relation r\n@attribute a {1,2,30}\n@attribute b {01,02}\n@data\n30,01\n?,02\n", "r.arff")
    assert list(table.dtypes) == ["category"] * 2
    assert columns_of(table) == {"a": [30, None], "b": ["01", "02"]}


def test_the_first_sheet_is_read_unless_another_is_named(read):
    content = xlsx(
        notes=[["Exported"]], first=[["Title"], [], [2019, 2020, 1], [1, 0, 1]], second=[["2019", "2020"], [1, 0]]
    )
    with pytest.warns(UserWarning, match="sheet 'first'|as a title") as notices:
        assert read(content, "w.xlsx").tolist() == [[2019, 2020, 1], [1, 0, 1]]
    assert len(notices) == 2
    assert columns_of(read(content, "w.xlsx", name="second")) == {"2019": [1], "2020": [0]}
    with pytest.raises(ValueError, match="Choose among 'notes', 'first', 'second'"):
        read(content, "w.xlsx", name="third")


@pytest.mark.parametrize("extension", ["npz", "mat"])
def test_an_archive_gives_its_one_matrix_and_its_labels(read, tmp_path, extension):
    arrays = {"y": np.array([4, 5, 6]), "X": np.array(VALUES), "n": np.array(3)}
    content = saved(np.savez, **arrays) if extension == "npz" else saved(scipy.io.savemat, arrays)
    assert read(content, f"a.{extension}").tolist() == VALUES
    assert read_labels(tmp_path / f"a.{extension}", 3).tolist() == [4, 5, 6]
    with pytest.raises(ValueError, match="no array 'Z'"):
        read(content, f"a.{extension}", name="Z")


def test_a_sparse_matrix_stays_sparse(read):
    matrix = sparse.csc_array(VALUES)
    for table in read(saved(sparse.save_npz, matrix), "a.npz"), read(saved(scipy.io.savemat, {"X": matrix}), "a.mat"):
        assert table.toarray().tolist() == VALUES


@pytest.mark.usefixtures("either_splitter")
@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("  a  b     c\n  1  0   0.5 \n  0  1  0.25\n  1  1     0\n", [0, 1, 2]),
        ("# " + CLEAN.replace(",", " "), [0, 1, 2]),
        (pd.DataFrame(VALUES, columns=list("abc")).to_csv(), ["0", "1", "2"]),
        (",Unnamed: 0,a,b,c\n0,x,1,0,0.5\n1,y,0,1,0.25\n2,z,1,1,0\n", [("0", "x"), ("1", "y"), ("2", "z")]),
        ('"","a","b","c"\n"x",1,0,0.5\n"y",0,1,0.25\n"z",1,1,0\n', ["x", "y", "z"]),
        ('"a" "b" "c"\n"1" 1 0 0.5\n"2" 0 1 0.25\n"3" 1 1 0\n', ["1", "2", "3"]),
    ],
    ids=["aligned", "np.savetxt", "pandas", "pandas twice", "R write.csv", "R write.table"],
)
def test_tables_from_programs_keep_their_row_labels_apart(read, text, labels):
    assert read(text).to_dict("split") == {"index": labels, "columns": ["a", "b", "c"], "data": VALUES}


@pytest.mark.usefixtures("either_splitter")
@pytest.mark.parametrize("title", ["Votes\n", "Votes,,,\n,,,\n", "Votes; all\nYear,1994\n\n", "sep=,\n", '"A\nB"\n'])
def test_a_title_is_skipped_with_a_warning(read, title):
    with pytest.warns(UserWarning, match="Skipped rows? 1.* as a title"):
        assert columns_of(read(title + SURVEY)) == SURVEY_COLUMNS


def test_a_title_is_told_from_rows_that_are_mostly_gaps(read):
    with pytest.warns(UserWarning, match="row 1 as a title"):
        assert list(read("Votes,,\na,b,c\n1,,\n2,,\n3,,x\n4,,\n")) == ["a", "b", "c"]


@pytest.mark.usefixtures("either_splitter")
def test_empty_rows_are_skipped_with_a_warning_but_rows_of_gaps_stay(read):
    with pytest.warns(UserWarning, match="empty row 3 and 1 more"):
        assert columns_of(read("a,b\n1,x\n,\n\nNA,\n")) == {"a": [1, None], "b": ["x", None]}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (ROWS, VALUES),
        ("0,1\n1,1\n", [[0, 1], [1, 1]]),
        ("1\n0\n", [[1], [0]]),
        ("-1e2 300", [[-100, 300]]),
        (",0,1\n1,1,\n0,0,1\n", [[np.nan, 0, 1], [1, 1, np.nan], [0, 0, 1]]),
    ],
)
def test_numbers_without_a_header_are_an_array(read, text, values):
    assert_array_equal(read(text), np.array(values, float))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("y,n,y\nn,n,y\ny,y,n\n", [0, 1, 2]),
        ("y,?,\nn,n,y\ny,y,n\n", [0, 1, 2]),
        ("Ann,34,rare\nBob,51,a\nCy,22,a\n", [0, 1, 2]),
        ("new car\nused car\nnew car\n", [0]),
        ("first,second,y\nn,n,y\ny,y,n\nn,n,y\ny,n,y\n", ["first", "second", "y"]),
        ("RI,Na,Mg\n" + ROWS, ["RI", "Na", "Mg"]),
        ("age,weight,2020\n" + ROWS, ["age", "weight", "2020"]),
        ('"2018","2019","2020"\n' + ROWS, ["2018", "2019", "2020"]),
        ("likes,n\ntea;jam,1\ntea;egg,2\n", ["likes", "n"]),
    ],
)
def test_a_header_is_told_from_a_row_of_text(read, text, names):
    table = read(text)
    assert list(table.columns) == names
    assert len(table) == text.count("\n") - isinstance(names[0], str)


@pytest.mark.parametrize("index", [False, True])
def test_the_column_numbers_of_pandas_are_a_header(read, index):
    with pytest.warns(UserWarning, match="--no-header"):
        assert read(pd.DataFrame(VALUES).to_csv(index=index)).to_numpy().tolist() == VALUES


def test_the_caller_can_settle_whether_there_is_a_header(read):
    assert read("0,1,2\n" + ROWS, header=False).tolist() == [[0, 1, 2], *VALUES]
    assert read("a,b\nc,d\n", header=False).shape == (2, 2)
    assert list(read("base,2019,2020\n" + ROWS, header=True).columns) == ["base", "2019", "2020"]
    assert list(read("y,n\nn,n\ny,y\n", header=True).columns) == ["y", "n"]


def test_an_empty_last_column_without_a_name_is_dropped_with_a_warning(read):
    with pytest.warns(UserWarning, match="only columns 1 to 3"):
        assert read(ROWS.replace("\n", ",\n")).tolist() == VALUES


def test_a_row_of_totals_gets_a_warning(read):
    with pytest.warns(UserWarning, match="row 6 as data, but it starts with 'Total'"):
        read(SURVEY + "Total,,130,0.75\n")


def test_whole_numbers_are_stored_compactly_but_not_as_pixels(read):
    assert read("0,255\n1.0,7\n").dtype == np.int16
    assert read("0,32768\n").tolist() == [[0, 32768]]


def test_each_column_gets_its_type_from_all_its_cells(read):
    table = read("flag,maybe,late,answer\n" + "TRUE,false,1,None\n" * 200 + "False,,one,Na\n")
    assert table["flag"].dtype == bool
    expected = {"flag": [True, False], "maybe": [False, None], "late": ["1", "one"], "answer": ["None", "Na"]}
    assert columns_of(table.tail(2)) == expected


def test_spelling_can_be_kept(read):
    table = read("a;b\n1,50;TRUE\n2e1;NA\n", keep_spelling=True)
    assert columns_of(table) == {"a": ["1.50", "2e1"], "b": ["TRUE", None]}


@pytest.mark.usefixtures("either_splitter")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "table is empty"),
        ("a,b,c\n\n", "table is empty"),
        ("1,O,1\n" + ROWS, "row 1, column 2: 'O' .*--header"),
        ("1;0;1\n" + ROWS, "row 1 has 1 cells instead of 3"),
        (CLEAN + "\n1,0\n", r"row 6 has 2 cells instead of 3: it ends before column 3 \('c'\)"),
        (CLEAN + "1,0,1,1\n", "row 5 has 4 cells instead of 3: it goes on into column 4"),
        (CLEAN + ROWS * 50 + "1,0\n", "row 155 has 2 cells"),
        ("1,0,1,1\n" + ROWS, "row 1 has 4 cells instead of 3"),
        ("1,0\n" + ROWS, "row 1 has 2 cells instead of 3"),
        (CLEAN + ROWS * 50 + '1,0,"1\n0,0,0\n', "row 155 has a cell that never ends"),
        (CLEAN + "1,0,1\x002\n", "row 5 holds binary data"),
        ("a,b,a\n" + ROWS, "row 1, column 3: the name 'a' is also that of column 1"),
        ("a,,c\n" + ROWS, "row 2, column 2: the header has no name"),
        ("a,b,\n" + ROWS, "row 2, column 3: the header has no name"),
        (",b,c\n" + ROWS, "no name for the first column"),
        ("b,c\n0.5,1,0\n0.7,0,1\n", "no name for the first column"),
        (",b,c\n0,1,0\n,0,1\n", "no name for the first column"),
        ("share\n0,5\n1,0\n", "one name above two columns"),
        ("a\tb\n1,234\t1\n", "row 2, column 1 .*decimal mark or a thousands separator"),
        ("a;b\n0,5;7\n1;1.234\n", "row 3, column 2 .*decimal mark or a thousands separator"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_in_a_table_is_named_with_its_place(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (idx(np.array([7, 0, 7, 2], np.uint8)), [7, 0, 7, 2]),
        (npy(np.array(["cat", "", "dog", "cat"])), ["cat", None, "dog", "cat"]),
        (b"kind\ncat\n\ndog\ncat\n\n", ["cat", None, "dog", "cat"]),
        (b'kind\n""\ncat\ndog\n""\n', [None, "cat", "dog", None]),
        (b"owl\ncat\ndog\ncat\n", ["owl", "cat", "dog", "cat"]),
        (b"\n1\n0\nNA\n", [None, 1, 0, None]),
        (b",y\n0,1.5\n1,\n2,2\n3,4\n", [1.5, None, 2, 4]),
    ],
    ids=["idx", "npy", "header", "pandas", "rare first label", "no header", "row labels"],
)
def test_labels_keep_their_gaps(tmp_path, content, labels):
    (tmp_path / "labels").write_bytes(content)
    assert [None if pd.isna(label) else label for label in read_labels(tmp_path / "labels", 4)] == labels
    with pytest.raises(ValueError, match="labels for 9 rows"):
        read_labels(tmp_path / "labels", 9)


@pytest.mark.parametrize("extension", [*TABLE_EXTENSIONS, ".CSV"])
def test_written_rows_read_back(tmp_path, extension):
    rows = np.random.default_rng(0).random((5, 4), dtype=np.float32)
    rows[2] = rows[:, 3] = np.nan
    write_table(tmp_path / f"rows{extension}", rows)
    assert_array_equal(np.asarray(read_table(tmp_path / f"rows{extension}"), np.float32), rows)


@pytest.mark.parametrize("extension", [".csv", ".tsv", ".xlsx", ".parquet"])
@pytest.mark.parametrize(
    "columns",
    [
        SURVEY_COLUMNS,
        {"2019": [1, 0], "2020": [0.5, 1]},
        {"long": ["12345678901234567890", None], "fine": [0.1234567890123456, 1e300], "flag": [True, False]},
        {"=1+1": ["=A1", "+x", "-"], "@y": ['say "a,b"', "two\nlines", "'q"], "a;b": ["-5", "http://x.y", "1e3"]},
    ],
    ids=["survey", "years", "numbers", "text"],
)
def test_a_written_frame_reads_back(tmp_path, extension, columns):
    table = pd.DataFrame(columns)
    for frame in table, table.rename(index="row {}".format):
        write_table(tmp_path / f"t{extension}", frame)
        again = read_table(tmp_path / f"t{extension}")
        assert columns_of(again) == columns
        assert list(again.index) == list(frame.index)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=1+1": ["-x", "'@y", "NA", "-1"], "n": [1.0, -2.0, np.nan, 0.0]})
    write_table(tmp_path / "t.csv", table)
    assert (tmp_path / "t.csv").read_text() == "'=1+1,n\n'-x,1\n''@y,-2\n'NA,\n-1,0\n"
    assert columns_of(read_table(tmp_path / "t.csv")) == columns_of(table)
    write_table(tmp_path / "t.xlsx", table.assign(id=10**18 + 1))
    cells = CalamineWorkbook.from_path(tmp_path / "t.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells[:2] == [["=1+1", "n", "id"], ["-x", 1, "1000000000000000001"]]


def test_long_whole_numbers_with_gaps_survive_parquet(read):
    assert columns_of(read(parquet(pa.table({"id": [2**62 + 1, None]})), "t.parquet")) == {"id": [str(2**62 + 1), None]}


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("rows.json", np.ones((1, 1)), "unknown format"),
        ("rows.npy", pd.DataFrame(SURVEY_COLUMNS), "cannot hold text beside numbers"),
        ("rows.xlsx", pd.DataFrame({"a": ["x" * 40_000]}), "row 2, column 1 is more than a sheet can hold"),
    ],
)
def test_rows_that_do_not_suit_the_format_write_nothing(tmp_path, name, rows, cause):
    with pytest.raises(ValueError, match=cause):
        write_table(tmp_path / name, rows)
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("either_splitter")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_on_request_empty_cells_inside_a_table_are_a_row_but_a_blank_line_is_not(read, end):
    with pytest.warns(UserWarning, match="empty row") as caught:
        table = read("a,b\n1,x\n,\n\n2,y\n,\n\n".replace("\n", end), keep_empty_rows=True)
    assert columns_of(table) == {"a": [1, None, 2], "b": ["x", None, "y"]}
    assert [str(warning.message).split(".")[0] for warning in caught] == [
        "Kept the empty row 3 as gaps",
        "Skipped the empty row 4 and 1 more",
    ]


@pytest.mark.parametrize("extension", [".csv", ".xlsx"])
def test_the_category_na_survives_a_file(tmp_path, extension):
    table = pd.DataFrame({"region": pd.Categorical(["EU", "NA", None, "EU"]), "n": [1, 2, 3, 4]})
    write_table(tmp_path / f"t{extension}", table)
    pd.testing.assert_series_equal(read_table(tmp_path / f"t{extension}")["region"], table["region"])
