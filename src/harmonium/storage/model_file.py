"""The model file: safetensors, with a JSON document in its metadata. Reading it never runs code."""

import functools
import hashlib
import json
import os
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from scipy import sparse

from harmonium import __version__
from harmonium.errors import ModelFileError
from harmonium.model.matrices import check_structure
from harmonium.storage.atomic import atomic_write

FORMAT_VERSION = 2


def write_document(path: str | os.PathLike[str], document: dict[str, Any]) -> None:
    """`document` holds JSON values, arrays and sparse matrices. Each array becomes a tensor named by its place."""
    tensors: dict[str, np.ndarray] = {}

    def extract(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray):
            tensors[place] = np.ascontiguousarray(value)
            return {"tensor": place}
        if sparse.issparse(value):
            matrix = sparse.csr_array(value)
            return {"csr": extract([matrix.data, matrix.indices, matrix.indptr, matrix.shape], place)}
        if isinstance(value, dict):
            return {key: extract(part, f"{place}.{key}".lstrip(".")) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [extract(part, f"{place}.{k}") for k, part in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(extract(document, ""))
    metadata = {
        "format": "harmonium",
        "format_version": str(_lowest_version(tensors)),
        "written_by": __version__,
        "document": text,
        "sha256": _digest(text, tensors),
    }
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ModelFileError(f"{path} is a folder, pipe or device. Name a model file.")
    open(os.fspath(path), "rb").close()  # For Python's own errors, which name the file.
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, TypeError, AttributeError) as error:
        raise ModelFileError(
            f"{path} is truncated, damaged or not a harmonium model file ({error}). Copy it again, "
            "or give a file that `save` or `harmonium fit` wrote."
        ) from error
    check_claims(path, [length for tensor in tensors.values() for length in tensor.shape])
    text = metadata.get("document", "")
    if metadata.get("sha256") != _digest(text, tensors):
        raise damaged(path, "its checksum does not match")
    try:
        document: dict[str, Any] = json.loads(text, object_hook=functools.partial(_with_arrays, tensors))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, "its description cannot be read") from error
    return document


def check_claims(path: str | os.PathLike[str], lengths: list[int]) -> None:
    """Every unit and row takes up bytes of the file, so none of these can exceed its size."""
    if max(lengths, default=0) > os.path.getsize(path):
        raise damaged(path, f"it claims {max(lengths):,} units or rows, more than it can hold")


def damaged(path: str | os.PathLike[str], symptom: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {symptom}. Restore it from a copy, or fit the model again.")


def _lowest_version(tensors: dict[str, np.ndarray]) -> int:
    """A reader of version 1 would overlook stretched columns, and give wrong results."""
    return 2 if any(name.endswith("columns.ranges") for name in tensors) else 1


def _with_arrays(tensors: dict[str, np.ndarray], found: dict[str, Any]) -> Any:
    if "csr" in found:
        *parts, shape = found["csr"]
        matrix = sparse.csr_array(tuple(parts), tuple(shape))
        check_structure(matrix)
        return matrix
    return tensors[found["tensor"]] if "tensor" in found else found


def _check_format(path: str | os.PathLike[str], metadata: dict[str, str]) -> None:
    if metadata.get("format") != "harmonium":
        raise ModelFileError(
            f"{path} is a safetensors file, but not a harmonium model. "
            "To use its weights, pass them to RBM.from_parameters."
        )
    version = metadata.get("format_version", "")
    if not version.isdecimal() or len(version) > 9 or int(version) < 1:
        raise damaged(path, "it has no format version")
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, from a newer harmonium; this one ({__version__}) reads up to "
            f"version {FORMAT_VERSION}. Upgrade harmonium to open it."
        )


def _digest(text: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()
