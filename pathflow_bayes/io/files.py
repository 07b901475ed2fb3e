"""What every reader needs first: the file, its text, and the library that understands it."""

import gzip
import os
import unicodedata
import warnings
import zlib
from collections.abc import Collection, Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType

from bs4 import UnicodeDammit

from pathflow_bayes.errors import listing, unknown

type PathLike = str | os.PathLike[str]

MAX_TABLE_BYTES = 4 * 2**30
MAX_NETWORK_BYTES = 2**30
MAX_FILES = 20_000
MAX_VALUES = 2**31


def optional(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Import a library that is an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module
        raise ImportError(f"{purpose} needs {package}. Run: pip install {package}") from error


def warn(message: str) -> None:
    """Warn, pointing at the user's own call."""
    warnings.warn(message, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def suffix(path: PathLike) -> str:
    """The file's ending in lower case, looking through `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def stem(path: PathLike) -> str:
    """The file's name without its ending."""
    path = Path(path)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def existing(path: PathLike, limit: int | None = None) -> Path:
    """Check that a file is there, has content, and is no larger than `limit` bytes."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file in it.")
    if not path.is_file():
        if not path.parent.is_dir():
            raise ValueError(f"Cannot read {path}: there is no folder {path.parent}.")
        names = sorted(other.name for other in path.parent.iterdir())
        raise unknown("file", path.name, names, f"In {path.parent.resolve()}")
    if not (size := path.stat().st_size):
        raise ValueError(f"{path} is empty.")
    _check_size(path, size, limit)
    return path


def _check_size(path: Path, size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise ValueError(f"{path} is over the limit of {limit // 2**20:,} MiB for such a file.")


def check_values(rows: int, columns: int, where: object) -> None:
    """Refuse a table too large to hold, before it is read."""
    if rows * columns > MAX_VALUES:
        raise ValueError(
            f"{where}: {rows:,} cells by {columns:,} channels is over the limit of "
            f"{MAX_VALUES:,} values. Read fewer channels or cells."
        )


def gather(paths: PathLike | Iterable[PathLike], suffixes: Collection[str]) -> list[Path]:
    """The files that a name, a folder, a pattern such as `run1/*.fcs`, or a list of them means."""
    found: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        if path.is_dir() or (not path.exists() and "*" in path.name):
            inside = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
            # macOS leaves `._name` beside each file, and Excel `~$name` beside an open one.
            files = [p for p in inside if suffix(p) in suffixes and p.name[0] not in ".~"]
            if not files:
                raise ValueError(f"{path} has no file that ends in {listing(sorted(suffixes))}.")
            found += sorted(files)
        else:
            found.append(existing(path))
        if len(found) > MAX_FILES:
            raise ValueError(f"At most {MAX_FILES:,} files can be read at once.")
    if not found:
        raise ValueError("No file was given.")
    return list({path.resolve(): path for path in found}.values())


def read_bytes(path: PathLike, limit: int) -> bytes:
    """A file's content, unpacked if its name ends in `.gz`."""
    path = existing(path, limit)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = bytearray()
    try:
        with gzip.open(path) as packed:
            while block := packed.read(2**24):
                content += block
                _check_size(path, len(content), limit)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}.") from None
    return bytes(content)


def read_text(path: PathLike, limit: int) -> str:
    """A file's text, from the encodings that spreadsheets and R save on any system."""
    decoded = UnicodeDammit(read_bytes(path, limit), user_encodings=["utf-8", "windows-1252"])
    return unicodedata.normalize("NFC", decoded.unicode_markup or "")
