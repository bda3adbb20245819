"""Damaged and absurd files give a clear error or the right content, under a cap on memory."""

import gzip
import io
import multiprocessing
import re
import sys
import warnings
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.io
import xlsxwriter
from scipy import sparse

import harmonium as hm
from harmonium.data.readers import read_table
from harmonium.data.writers import write_table
from harmonium.storage.model_file import read_document, write_document

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a cap on the address space"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

MODELS = sorted(Path(__file__).with_name("models").iterdir())
ROWS = pd.DataFrame({"vote": ["y", "n", None], "colour": ["red", "blue", "green"], "size": [1.5, 20.25, 3.0]})
NUMBERS = np.arange(24.0).reshape(6, 4) % 5
PIECES = (
    b"\0",
    b"\xff\xff\xff\x7f",
    b"\xff" * 8,
    b"9" * 12,
    b'"',
    b"\n",
    b"\r",
    b",",
    b";",
    b"-",
    b"[",
    b"{",
    b">",
    b"%",
)
ODD_VALUES = (
    None,
    True,
    -1,
    0,
    2**40,
    10**400,
    0.5,
    np.nan,
    "",
    "auto",
    [],
    [[]],
    {},
    [2**40],
    np.zeros(0),
    np.ones((2, 7)),
)


def capped(job, *arguments):
    """In a child process, so that a crash fails only the test."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _cap_memory) as pool:
        return pool.submit(job, *arguments).result()


def _cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**31, resource.RLIM_INFINITY))
    resource.setrlimit(resource.RLIMIT_CPU, (600, resource.RLIM_INFINITY))
    warnings.simplefilter("ignore")


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        place = rng.integers(min(len(content), 300 if rng.random() < 0.3 else 2**30) + 1)
        before, after, piece = content[:place], content[place:], PIECES[rng.integers(len(PIECES))]
        content = [
            before,
            before + piece + after,
            before + piece + after[len(piece) :],
            before + rng.bytes(1) + after[1:],
            before + bytes(byte ^ 1 << rng.integers(8) for byte in after[:1]) + after[1:],
            before + after[rng.integers(1, 30) :],
            before + after[: rng.integers(1, 30)] + after,
            before + re.sub(rb"\d", str(rng.integers(10)).encode(), after, count=1),
        ][rng.integers(8)]
    return content


def load_damaged_model(seed, folder):
    original, path = MODELS[seed % len(MODELS)], folder / "model.safetensors"
    path.write_bytes(damaged(original.read_bytes(), np.random.default_rng(seed)))
    with suppress(hm.ModelFileError):
        hm.load(path)
        np.testing.assert_equal(read_document(path), read_document(original))


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def use_forged_model(seed, folder):
    """One part is wrong, but the checksum is right."""
    rng, document = np.random.default_rng(seed), read_document(MODELS[seed % len(MODELS)])
    places = list(places_in(document))
    holder, key = places[rng.integers(len(places))]
    if rng.random() < 0.1:
        del holder[key]
    elif isinstance(old := holder[key], np.ndarray) and rng.random() < 0.7:
        holder[key] = [old[1:], old.T, old[None], np.repeat(old, 70, -1), old.astype(np.int8), old * np.nan][seed % 6]
    else:
        holder[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    write_document(folder / "model.safetensors", document)
    try:
        model = hm.load(folder / "model.safetensors")
    except hm.ModelFileError:
        return
    y = ["small", "big", None] if isinstance(model, hm.DeepClassifier) else [15, 202.5, None]
    calls = {
        "transform": [ROWS],
        "predict": [ROWS],
        "impute": [ROWS],
        "score_samples": [ROWS],
        "partial_fit": [ROWS, y],
    }
    for name, arguments in calls.items():
        if hasattr(model, name):
            with suppress(ValueError):
                getattr(model, name)(*arguments)


def with_part(model, **parts):
    return lambda path: write_document(path, read_document(MODELS[0].with_name(f"{model}-v1.safetensors")) | parts)


def with_many_categories(path):
    document = read_document(MODELS[0].with_name("rbm-v1.safetensors"))
    columns = {name: np.repeat(x[1:2], 10**5) for name, x in document["columns"].items() if isinstance(x, np.ndarray)}
    columns |= {
        "lists": [["y", "n"], list(range(10**5))],
        "labels": None,
        "means": np.zeros(0),
        "deviations": np.zeros(0),
    }
    write_document(path, document | {"columns": document["columns"] | columns})


def with_far_cell(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(2**20 - 1, 2**14 - 1, 1)


def in_archive(content):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("X.npy", content)

    return write


def written(write, *arguments, **options):
    write(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def data_files(folder):
    for extension in ".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet":
        write_table(folder / f"whole{extension}", ROWS)
    hm.RBM.from_parameters(NUMBERS, NUMBERS[:, 0], NUMBERS[0]).to_mat(folder / "whole.weights.mat")
    idx = b"\0\0\x08\x03" + np.array([2, 3, 4], ">u4").tobytes() + NUMBERS.astype(np.uint8).tobytes()
    return {file.name.removeprefix("whole"): file.read_bytes() for file in sorted(folder.glob("whole.*"))} | {
        ".txt": b'Survey\n\n"a";"b c";d\n1,5;"x\ny";007\n2,5;NA;8\nTotal;;15\n',
        ".data": b"1 2.5 3\n4 5e3 ?\n",
        ".arff": b"@relation r\n@attribute a {1,2}\n@attribute b real\n@attribute c string\n@data\n1,2.5,'x'\n{0 2}\n",
        ".fasta": b">a one\nACD-\nEF\n;note\n>b\nAC.DEF*\n",
        ".a3m": b">ss_pred\nHHH\n>a\nAcCD\n>b\nA-dD\n",
        "-idx3": idx,
        "-idx3.gz": gzip.compress(idx, mtime=0),
        ".npy": written(np.save, NUMBERS),
        ".text.npy": written(np.save, NUMBERS.astype("U2")),
        ".npz": written(np.savez_compressed, X=NUMBERS),
        ".sparse.npz": written(sparse.save_npz, sparse.csr_array(NUMBERS), compressed=False),
        ".mat": written(scipy.io.savemat, {"X": NUMBERS, "note": "text", "more": {"a": [1, 2]}}),
        ".sparse.mat": written(scipy.io.savemat, {"X": sparse.csc_array(NUMBERS)}),
        ".old.mat": written(scipy.io.savemat, {"X": NUMBERS}, format="4"),
    }


def read_damaged_data(seed, folder, files):
    ending, content = list(files.items())[seed % len(files)]
    path = folder / f"data{ending}"

    def read(content):
        path.write_bytes(content)
        table = hm.load(path).weights_ if ending == ".weights.mat" else read_table(path)
        return pd.DataFrame(table.toarray() if sparse.issparse(table) else table)

    whole = read(content)
    try:
        table = read(damaged(content, np.random.default_rng(seed)))
    except ValueError as error:
        if path.name not in str(error):
            raise
    else:
        if ending.endswith((".gz", ".npz", ".weights.mat")):  # These have checksums.
            pd.testing.assert_frame_equal(table, whole)


def with_header(header):
    return len(header).to_bytes(8, "little") + header.encode()


HUGE_NPY = written(
    np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 2}
)
ABSURD = {
    "header.safetensors": (2**60).to_bytes(8, "little") + b"{}",
    "tensor.safetensors": with_header(
        '{"weights": {"dtype": "F32", "shape": [1000000, 1000000], "data_offsets": [0, 4000000000000]}}'
    ),
    "empty.safetensors": with_part("rbm", weights=np.zeros((10**12, 0))),
    "layers.safetensors": with_part("autoencoder", hidden_layer_sizes=[3, 2**31 - 1]),
    "categories.safetensors": with_many_categories,
    "images-idx3": b"\0\0\x08\x03" + b"\xff" * 12,
    "images-idx3.gz": gzip.compress(b"\0\0\x08\x03" + b"\xff" * 12),
    "table.npy": HUGE_NPY,
    "table.npz": in_archive(HUGE_NPY),
    "sparse.npz": written(sparse.save_npz, sparse.csc_array(([1], [0], [0, 1, 1]), (10**9, 2))),
    "table.mat": written(scipy.io.savemat, {"X": np.ones((7, 7))}).replace(b"\x07\0\0\0" * 2, b"\0\0\x10\0" * 2),
    "table.xlsx": with_far_cell,
}


def memory_to_refuse(path):
    import resource

    before = psutil.Process().memory_info().rss
    with pytest.raises(ValueError, match=path.name):
        (hm.load if path.suffix == ".safetensors" else read_table)(path)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


@pytest.mark.parametrize("name", ABSURD)
def test_a_file_that_claims_an_absurd_size_is_refused_before_memory_is_spent(name, tmp_path):
    content, path = ABSURD[name], tmp_path / name
    content(path) if callable(content) else path.write_bytes(content)
    assert capped(memory_to_refuse, path) < 200e6


def for_each_seed(job, n_seeds, *arguments):
    for seed in range(n_seeds):
        print(seed, end=" ", flush=True)
        job(seed, *arguments)


def test_a_damaged_model_is_an_error_or_the_right_model(tmp_path, is_thorough):
    capped(for_each_seed, load_damaged_model, 20_000 if is_thorough else 300, tmp_path)


def test_a_forged_model_is_an_error_or_a_model_that_runs(tmp_path, is_thorough):
    hm.load(MODELS[0]).transform(ROWS)  # The children inherit the kernels.
    capped(for_each_seed, use_forged_model, 3_000 if is_thorough else 60, tmp_path)


def test_a_damaged_data_file_is_an_error_that_names_it_or_a_table(tmp_path, is_thorough):
    capped(for_each_seed, read_damaged_data, 20_000 if is_thorough else 300, tmp_path, data_files(tmp_path))
