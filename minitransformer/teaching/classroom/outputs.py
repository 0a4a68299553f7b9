"""Write the tables and pages, without ever replacing what a person has written."""

import hashlib
import itertools
import re
from pathlib import Path

from minitransformer.common.files import read_bytes, write_atomically
from minitransformer.errors import InputError

DIGESTS = "marks/grades.sha256"  # the SHA-256 of each file, as the grader wrote it
# How one of our pages is known in a folder that has no SHA-256 for it.
_PAGE = re.compile(rb"(?s)default-src 'none'.*<title>Chapters? \d")


def check_free(out: Path) -> None:
    """Refuse a folder in which the results would replace files of someone else."""
    digests, report = _stored_digests(out), out / "report.html"
    if digests or any((out / "marks").glob("*.json")):
        foreign = report.exists() and not _PAGE.search(read_bytes(report))
        taken = [report.name] * (foreign and report.name not in digests)
    else:
        ours = "report.html", "grades.csv", "gradebook.csv", "written.csv", "feedback"
        taken = [name for name in ours if (out / name).exists()]
    if taken:
        raise InputError(
            f"{out / taken[0]} is not the grader's. Move it, or name another folder."
        )


class Outputs:
    """This writes a folder's results. An edited file gets another name, listed in `kept`."""

    def __init__(self, out: Path) -> None:
        self.out, self.digests = out, _stored_digests(out)
        self.kept: list[str] = []

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *_: object) -> None:
        if lines := [f"{digest}  {name}\n" for name, digest in self.digests.items()]:
            write_atomically(self.out / DIGESTS, "".join(lines).encode())

    def write(self, name: str, content: bytes) -> None:
        self._keep_edits(name, content)
        write_atomically(self.out / name, content)
        self.digests[name] = _digest(content)

    def remove(self, name: str) -> None:
        self._keep_edits(name, b"")
        (self.out / name).unlink()
        self.digests.pop(name, None)

    def _keep_edits(self, name: str, new: bytes) -> None:
        path = self.out / name
        if not path.exists() or (present := read_bytes(path)) == new:
            return
        stored = self.digests.get(name)
        if not (stored == _digest(present) if stored else _PAGE.search(present)):
            places = (
                path.with_stem(f"{path.stem}.edited{n}") for n in itertools.count(1)
            )
            place = next(each for each in places if not each.exists())
            write_atomically(place, present)
            self.kept.append(place.relative_to(self.out).as_posix())


def _stored_digests(out: Path) -> dict[str, str]:
    """Return the stored SHA-256 of each file. A line without a name is for grades.csv."""
    path = out / DIGESTS
    text = read_bytes(path).decode(errors="replace") if path.exists() else ""
    pairs = (line.partition("  ") for line in text.splitlines())
    return {name or "grades.csv": digest for digest, _, name in pairs}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
