"""Replace a file whole or not at all."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has succeeded."""
    target = Path(path).resolve()
    if os.path.exists(path) and not (target.is_file() or target.is_dir()):
        raise ValueError(f"{path} is a device or a pipe, which saving would replace. Name a file.")
    draft = target.with_name(_draft_name(target, uuid.uuid4().hex))
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        # The draft's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):  # It would hide the error above.
            draft.unlink()


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Those that killed writers of `path` have left behind."""
    target = Path(path).resolve()
    with suppress(OSError):
        for draft in target.parent.glob(_draft_name(target, "*")):
            draft.unlink()


def _draft_name(target: Path, writer: str) -> str:
    """Of one length, as the target's own name may be as long as the system allows."""
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.{writer}.part"
