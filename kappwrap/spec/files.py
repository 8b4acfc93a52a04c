"""Reading and writing users' files, with errors that name the file."""

import os
import sys

from kappwrap.errors import BadInput
from kappwrap.manifest.reader import MAX_BYTES


def read_file(path: str) -> bytes:
    """A file's bytes; `-` is standard input."""
    try:
        if path == "-":
            # Not sys.stdin itself, whose lock would keep a cancelled run from exiting while this read blocks.
            with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
                content = stdin.read(MAX_BYTES + 1)
        else:
            check_size(os.stat(path).st_size, path)
            with open(path, "rb") as file:
                content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise BadInput(f"cannot read {path}: {cause.lower()}", hint="check the path") from None
    check_size(len(content), path)
    return content


def check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{what}: more than {MAX_BYTES >> 20} MB of input", hint="split the app into several")


def check_writable(path: str) -> None:
    """Finds out before a run what would otherwise fail after it."""
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        raise BadInput(f"cannot write {path}: it is a folder", hint="name a file")
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write {path}: its folder is missing or read-only", hint="create it, or pick another")


def write_atomically(path: str, text: str) -> None:
    """A reader finds the old file or the new one, never a part."""
    target = os.path.realpath(path)
    partial = f"{target}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "x", encoding="utf-8", errors="replace") as file:
            file.write(text)
        os.replace(partial, target)
    except OSError as error:
        if os.path.exists(partial):
            os.unlink(partial)
        raise BadInput(f"cannot write {path}: {error.strerror}", hint="free some space, or pick another") from None
