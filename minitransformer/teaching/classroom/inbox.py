"""List the files in a folder or a zip. A zip is read where it is, and never unpacked."""

import io
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from zipfile import ZIP_DEFLATED, ZIP_STORED

from minitransformer.errors import InputError
from minitransformer.grading.submission import ENDING, MAX_FILE_BYTES

MAX_FILES, MAX_ZIP_BYTES = 20_000, 4_000_000_000  # unpacked
MAX_INNER_BYTES = 100_000_000  # of the notebooks in a student's own zip, unpacked

_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
_DAMAGED = zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError


@dataclass(frozen=True)
class Upload:
    path: PurePosixPath  # within the folder or zip
    saved: float  # as a timestamp
    read: Callable[[], bytes]  # at most one byte more than a submission may have
    zipped: bool = False


@contextmanager
def open_inbox(source: Path, out: Path) -> Iterator[list[Upload]]:
    """Yield the files, but no hidden ones, and not the results if `out` lies within."""
    if source.is_dir():
        yield _tidy(_in_folder(source, out.resolve()))
    elif source.exists():
        refusal = (
            f"{source} is no folder or zip, or is cut off. For one file, use `check`."
        )
        with _open_zip(source, refusal) as archive:
            yield _tidy(_in_zip(source, archive))
    else:
        raise InputError(f"There is no folder or zip {source}.")


def unzip(upload: Upload) -> list[Upload]:
    """Return the notebooks and Python files in a student's zip, but in no zip within it."""
    path = Path(upload.path.name)
    if len(content := upload.read()) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB.")
    archive = _open_zip(io.BytesIO(content), f"{path} is no zip, or is cut off.")
    entries = [each for each in archive.infolist() if ENDING.search(each.filename)]
    if sum(entry.file_size for entry in entries) > MAX_INNER_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_INNER_BYTES // 10**6} MB.")
    # Python unpacks the other kinds with no limit on their size.
    if {each.compress_type for each in entries} - {ZIP_STORED, ZIP_DEFLATED}:
        raise InputError(f"{path} is compressed in an unusual way.")
    files = _tidy(_in_zip(path, archive))
    if not (found := [each for each in files if ENDING.search(each.path.name)]):
        raise InputError(f"{path} holds no notebook and no Python file.")
    return [replace(each, path=upload.path / each.path) for each in found]


def _tidy(uploads: Iterator[Upload]) -> list[Upload]:
    kept = []
    for count, upload in enumerate(uploads):
        if count == MAX_FILES:
            raise InputError(f"There are over {MAX_FILES:,} files; is this one class?")
        if not any(p in _LITTER or p.startswith(".") for p in upload.path.parts):
            kept.append(upload)
    return sorted(kept, key=lambda upload: upload.path)


def _name(raw: str) -> PurePosixPath:
    """Return the path with one spelling of each accent, and only what UTF-8 can write."""
    name = raw.encode(errors="surrogateescape").decode(errors="replace")
    return PurePosixPath(unicodedata.normalize("NFC", name))


def _in_folder(folder: Path, out: Path) -> Iterator[Upload]:
    if folder.resolve().is_relative_to(out):
        raise InputError(f"--out must not be {folder}, or a folder that holds it.")
    for path in folder.rglob("*"):
        if not path.is_dir() and out not in path.resolve().parents:
            name = _name(path.relative_to(folder).as_posix())
            yield Upload(name, path.lstat().st_mtime, partial(_read_file, path))


def _read_file(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            raise InputError(f"{path.name} is a link, and not a file.")
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path.name}: {error.strerror}.") from None


def _open_zip(path: Path | io.BytesIO, refusal: str) -> zipfile.ZipFile:
    try:
        try:  # macOS writes names in UTF-8 without saying so
            return zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        raise InputError(refusal) from None


def _in_zip(path: Path, archive: zipfile.ZipFile) -> Iterator[Upload]:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_ZIP_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_ZIP_BYTES // 10**9} GB.")
    for entry in archive.infolist():
        inner = PureWindowsPath(entry.filename)  # it splits at both kinds of slash
        if inner.root or inner.drive or ".." in inner.parts:
            raise InputError(
                f"{path} holds {entry.filename}, which escapes its folder."
            )
        if not entry.filename.endswith(("/", "\\")):
            read = partial(_read_entry, archive, entry)
            yield Upload(_name(inner.as_posix()), _timestamp(entry), read, zipped=True)


def _timestamp(entry: zipfile.ZipInfo) -> float:
    try:
        return datetime(*entry.date_time).timestamp()
    except ValueError:  # some programs write a date of all zeros
        return 0.0


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    try:
        with archive.open(entry) as file:
            return file.read(MAX_FILE_BYTES + 1)
    except _DAMAGED:
        raise InputError(f"{entry.filename} is damaged, or has a password.") from None
