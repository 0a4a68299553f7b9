"""Keep the secret seed. A short one can be found by trying each against a feedback page."""

import secrets
from pathlib import Path

from minitransformer.common.files import read_text, write_atomically
from minitransformer.errors import InputError

BITS = 128
SHORT = 2**64


def new_seed() -> int:
    return secrets.randbits(BITS) | 1 << BITS


def seed_file(assignment_file: Path) -> Path:
    return assignment_file.with_name(assignment_file.name + ".seed")


def kept_seed(assignment_file: Path) -> int:
    """Return the seed that `assign` and `grade` share, and make it if there is none."""
    path = seed_file(assignment_file)
    if not path.exists():
        try:
            write_atomically(path, f"{new_seed()}\n".encode())
        except InputError as error:
            raise InputError(f"{error} Copy {assignment_file}, or set SEED.") from None
    digits = read_text(path).strip()
    if not digits.isdecimal() or len(digits) > 1000:
        raise InputError(f"{path} must hold the seed alone, as a whole number.")
    return int(digits)
