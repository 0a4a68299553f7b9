"""Read what the name of one file or folder says about its owner."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from minitransformer.grading.submission import ENDING
from minitransformer.teaching.classroom.exercises import EXERCISES

ANONYMOUS = "anon"

_MOODLE = re.compile(r"(?P<name>.+?)_(?P<id>\d{1,20})_assignsubmission_")
_UPLOAD = r"_(?:(?P<upload>[1-9]\d{0,19})_(?P<rest>.+)|(?:\d+_)?(?:text|link)\.html$)"
_CANVAS = [
    re.compile(
        rf"(?P<late>LATE_)?(?P<name>{ANONYMOUS})_(?P<id>[A-Za-z0-9]{{1,20}}){_UPLOAD}"
    ),
    re.compile(
        r"(?P<name>[^_]*(?:_[^_\d]+)*?)(?P<late>_LATE|_late)?_(?P<id>\d{1,20})"
        + _UPLOAD
    ),
]
# Words for the work, or for a pile of it. A name made only of these is nobody's.
_WORDS = """
    again all answer answers assignment assignments attempt backup batch ch chapter
    chapters class code copy course download downloads draft exam exercise exercises
    extension extensions files final first fixed hand handed handin handins helper
    helpers homework hw in inbox ins lab late latest main midterm more my new notebook
    notebooks notes of old one part problem project ps pset quiz resubmission
    resubmissions scratch second section set solution solutions solved src students
    submission submissions submitted task tasks test tests third three two untitled
    updated upload uploads utils v version week work zip
    archive data export folder graded grading group outer plain semester term top
    ungraded wrapped wrapper monday tuesday wednesday thursday friday saturday sunday
"""
_COMMON = set(_WORDS.split()) | {
    word for path in EXERCISES.glob("*.ipynb") for word in path.stem.split("_")[1:]
}


@dataclass(frozen=True)
class Owner:
    name: str
    id: str = ""  # in the learning platform
    late: bool = False
    upload: int = 0  # Canvas numbers its uploads in order
    rest: str = ""  # the name that the student gave the file, in Canvas


def from_moodle(name: str) -> Owner | None:
    found = _MOODLE.match(name)
    return Owner(found["name"], found["id"]) if found else None


def from_canvas(name: str) -> Owner | None:
    """Read a name that has the form of Canvas's, and begins with a person's name alone."""
    for pattern in _CANVAS:
        m = pattern.match(name)
        if m and all(personal_words(part) for part in m["name"].split("_") if part):
            upload, rest = int(m["upload"] or 0), m["rest"] or ""
            return Owner(m["name"], m["id"], bool(m["late"]), upload, rest)
    return None


def stem(file: str) -> str:
    return ENDING.sub("", file) if ENDING.search(file) else PurePosixPath(file).stem


def personal_words(name: str, besides: str = "") -> frozenset[str]:
    """Return the words and numbers that could be a person's: none for "hw2 (1)"."""
    words = _split(re.sub(r"\(\d+\)", "", name))
    if re.fullmatch(r"(?i)submission[\W_]*\d+", name):  # each student has a number
        return words
    if words & _COMMON:
        words = frozenset(w for w in words if len(w) > 2 or not w.isdecimal())
    return words - _COMMON - _split(besides)


def _split(name: str) -> frozenset[str]:
    """Return the words of a name. A name without letters or digits is one word."""
    return frozenset(re.findall(r"[^\W\d_]+|\d+", name.casefold()) or name.split())
