import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.data.alphabets import DNA, PROTEIN, RNA, alphabet_of, guess_alphabet, letter_codes
from harmonium.data.fasta import is_fasta
from harmonium.data.readers import read_table
from harmonium.data.reweighting import sequence_weights
from harmonium.data.writers import write_table

SEQUENCES = ["MKV-LA", "MRVWLS"]
CLEAN = ">one\nMKV-LA\n>two\nMRVWLS\n"


def letters_of(*sequences):
    return np.array([list(sequence) for sequence in sequences])


def drawn_from(letters):
    return np.random.default_rng(0).choice(list(letters), (200, 12))


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="family.fasta"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return hm.read_fasta(path)

    return write_and_read


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.fa", True), ("A.FASTA.GZ", True), ("a.b.a3m", True), ("a.csv.gz", False), ("a.fa/b", False), ("fa", False)],
)
def test_the_extension_says_what_is_fasta(name, expected):
    assert is_fasta(name) is expected


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "f.fa"),
        (CLEAN.rstrip(), "f.fa"),
        (gzip.compress(CLEAN.encode(), mtime=0), "f.FA.GZ"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "f.fa"),
        (CLEAN.replace("\n", "\r"), "f.fa"),
        ("\n> one \nMK\nV-L \n\nA\n\n>two\nMRV\tW LS\n\n", "f.fa"),
        ("; a comment\n>one\n; another\nMKV-LA*\n>two\nMRVWLS\n*\n", "f.fa"),
        (">one\nmkV.la\n>two\nMRVwls\n", "f.fa"),
        (">one\nMK..V-LA.\n>two\nMRggVWLSk\n", "f.a2m"),
        ("#A3M#\n>ss_pred\nCCHHHC\n>ss_conf\n987789\n>one\nMKV-LA\n>two\naMRggVWLS\n\0", "f.a3m"),
    ],
)
def test_every_spelling_gives_the_same_alignment(read, content, name):
    names, letters = read(content, name)
    assert names == ["one", "two"]
    assert letters.dtype == "U1"
    assert_array_equal(letters, letters_of(*SEQUENCES))


def test_any_header_will_do(read):
    names, letters = read(b">\nA\n>>S1\nC\n>a|b/1-9 c;#*\nG\n>M\xfcller\nT\n>\nA\n")
    assert names == ["", ">S1", "a|b/1-9 c;#*", "M\ufffdller", ""]
    assert_array_equal(letters, letters_of(*"ACGTA"))


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (">a\nMK\n" + CLEAN, "f.fa", r"line 1: sequence 1 \('a'\) has length 2, but sequence 2 \('one'\) has length 6"),
        (CLEAN + ">\n", "f.fa", "line 5: sequence 3 has length 0"),
        (CLEAN + ">c\nMKggV-LA\n", "f.fa", "has length 8.* end the name in .a3m"),
        (CLEAN + ">c\nMKV\n; note 1\n\n1LA\n", "f.fa", r"line 9: sequence 3 \('c'\) holds '1'"),
        (">a\nMK*\nVLA\n", "f.fa", r"line 2: sequence 1 \('a'\) holds '\*'"),
        (">a\nMKV–LA\n", "f.fa", "holds '–'"),
        ("CLUSTAL W\n\none MKV-LA\n", "f.aln", "line 1 holds 'CLUSTAL W'.* Convert"),
        (CLEAN.encode("utf-16"), "f.fa", "in UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0), "f.fa", "end its name in .gz"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "f.fa.gz", "cut short"),
        ("", "f.fa", "no aligned sequences"),
        (">a\nacgu\n", "f.a2m", "Lower case is dropped"),
    ],
)
def test_a_fault_names_its_place(read, content, name, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(content, name)


@pytest.mark.parametrize("name", ["out.fasta", "out.a3m.gz"])
@pytest.mark.parametrize(
    "letters", [SEQUENCES, ["mkv.la", "mrvwls"], np.asfortranarray(letters_of(*SEQUENCES)).astype(object)]
)
def test_written_sequences_come_back(tmp_path, name, letters):
    hm.write_fasta(tmp_path / name, letters, ["two\nlines", "é"])
    names, back = hm.read_fasta(tmp_path / name)
    assert names == ["two lines", "é"]
    assert_array_equal(back, letters_of(*SEQUENCES))


@pytest.mark.parametrize(
    ("letters", "names", "cause"),
    [
        (SEQUENCES, ["one"], "1 names for 2 sequences"),
        ([["A", "C"], ["A", "1"]], None, r"row 1 \(counting from 0\) has '1'"),
        ([["Ala", "Cys"]], None, "one letter in each cell"),
    ],
)
def test_a_refused_write_keeps_the_old_file(tmp_path, letters, names, cause):
    path = tmp_path / "out.fa"
    hm.write_fasta(path, ["AC"])
    with pytest.raises(ValueError, match=cause):
        hm.write_fasta(path, letters, names)
    assert path.read_text() == ">sequence_1\nAC\n"


def test_letters_go_to_tables(tmp_path):
    letters = letters_of(*SEQUENCES)
    write_table(tmp_path / "out.csv", letters)
    assert (tmp_path / "out.csv").read_text() == "M,K,V,-,L,A\nM,R,V,W,L,S\n"
    write_table(tmp_path / "out.npy", letters)
    assert_array_equal(read_table(tmp_path / "out.npy"), letters)


@pytest.mark.parametrize(
    ("letters", "alphabet"),
    [
        (drawn_from(PROTEIN), PROTEIN),
        (drawn_from(PROTEIN * 5 + "XXXXXBZ"), PROTEIN),
        (letters_of(*SEQUENCES), PROTEIN),
        (drawn_from("ACGT"), DNA),
        (drawn_from("ACGT").astype("S1"), DNA),
        (drawn_from("acgu.").astype(object).T, RNA),
        (drawn_from(RNA * 5 + "NNNNRY"), RNA),
        (drawn_from("yn"), None),
        (drawn_from("yn-"), None),
        (drawn_from("MF"), None),
        (drawn_from("MFYNLH"), None),
        (drawn_from("abc"), None),
        (drawn_from("ABCD"), None),
        (drawn_from("ABCDE"), None),
        (drawn_from("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), None),
        (drawn_from("ACGT1"), None),
        (drawn_from(["A", "C", "G", "Thymine"]), None),
        (drawn_from("-"), None),
        (np.eye(3), None),
    ],
)
def test_alignments_are_told_from_other_tables(letters, alphabet):
    assert alphabet_of(letters) == alphabet


@pytest.mark.parametrize(
    ("sequence", "alphabet"),
    [("AAAA", DNA), ("AU--", RNA), ("ACGTNNNNNNRY", DNA), ("ACGU" * 5 + "E", RNA), ("MK", PROTEIN), ("ACGE", PROTEIN)],
)
def test_a_known_alignment_always_gets_an_alphabet(sequence, alphabet):
    assert guess_alphabet(letters_of(sequence)) == alphabet


@pytest.mark.parametrize(
    ("sequence", "alphabet", "codes"),
    [
        ("-AcYn.XBZJUO", PROTEIN, [0, 1, 2, 20, 12, 0, 0, 0, 0, 0, 0, 0]),
        ("aCGUtNRy", RNA, [1, 2, 3, 4, 4, 0, 0, 0]),
        ("Tu-", DNA, [4, 4, 0]),
    ],
)
def test_letters_are_numbered_and_ambiguity_is_a_gap(sequence, alphabet, codes):
    assert_array_equal(letter_codes(letters_of(sequence), alphabet), np.array([codes], np.uint8), strict=True)


@pytest.mark.parametrize("cell", ["E", "é", "Ł", "AC", "", None])
def test_a_foreign_letter_names_its_place(cell):
    with pytest.raises(ValueError, match=f"'{cell}' at row 1, site 2 .* RNA alphabet"):
        letter_codes(np.array([["A", "C", "G"], ["A", "C", cell]]), RNA)


@pytest.mark.parametrize(("n_rows", "n_sites"), [(1, 1), (128, 5), (129, 64), (300, 65), (500, 10), (520, 300)])
def test_weights_match_a_comparison_of_all_pairs(n_rows, n_sites):
    rng = np.random.default_rng(0)
    ancestors = rng.integers(0, 21, (4, n_sites))[rng.integers(0, 4, n_rows)]
    codes = np.where(rng.random(ancestors.shape) < 0.11, rng.integers(0, 21, ancestors.shape), ancestors)
    matches = np.array([(codes == row).sum(axis=1) for row in codes])
    weights = sequence_weights(get_backend("cpu", None), codes.astype(np.uint8))
    assert_array_equal(weights, 1 / (5 * matches >= 4 * n_sites).sum(axis=1))


@pytest.mark.parametrize(
    ("identity", "weights"), [(0.55, [1 / 2, 1 / 3, 1 / 2]), (0.551, [1, 1 / 2, 1 / 2]), (1, [1, 1, 1])]
)
def test_the_threshold_is_inclusive_and_exact(identity, weights):
    codes = (np.arange(100) < np.array([[0], [45], [46]])).astype(np.uint8)
    assert_allclose(sequence_weights(get_backend("cpu", None), codes, identity), weights)


def test_a_stockholm_file_is_refused_by_name(tmp_path):
    (tmp_path / "family.sto").write_text("# STOCKHOLM 1.0\nfirst ACGU\nsecond ACGA\n//\n")
    with pytest.raises(ValueError, match="Convert it to A2M"):
        read_table(tmp_path / "family.sto")
