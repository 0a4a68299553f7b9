"""A user's text as one token a character."""

import hashlib
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tokenizers

from minitransformer.common.files import read_text
from minitransformer.errors import InputError
from minitransformer.pytorch.pretraining import split_ids

MAX_BYTES = 200_000_000
UNKNOWN = "\ufffd"  # stands for any character that the text did not hold
CHUNK = 1_000_000


@dataclass(frozen=True)
class Corpus:
    ids: np.ndarray
    alphabet: list[str]  # the token of each id
    digest: str  # the same however the text was saved
    vocab: int | None = None  # what --vocab asked for

    def split(self) -> list[np.ndarray]:
        """Return the training set and the validation set."""
        return split_ids(self.ids)

    def tokenizer_file(self) -> bytes:
        vocabulary = {character: index for index, character in enumerate(self.alphabet)}
        tokenizer = tokenizers.Tokenizer(
            tokenizers.models.WordLevel(vocabulary, UNKNOWN)
        )
        tokenizer.normalizer = tokenizers.normalizers.NFC()
        each = tokenizers.Regex(r"[\s\S]")
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(each, "isolated")
        tokenizer.decoder = tokenizers.decoders.Fuse()
        return tokenizer.to_str().encode()


def read_normalised(path: Path, least: int) -> str:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    text = unicodedata.normalize("NFC", read_text(path))  # é has two spellings
    if len(text) < least:
        raise InputError(
            f"{path} is too short: it has {len(text):,} characters, and training needs {least:,}."
        )
    return text


def digest_of(text: str) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(text), CHUNK):
        digest.update(text[start : start + CHUNK].encode("utf-32-le"))
    return digest.hexdigest()


def read_characters(path: Path, least: int) -> Corpus:
    text = read_normalised(path, least)
    alphabet = sorted({*text, UNKNOWN})
    table = np.zeros(ord(alphabet[-1]) + 1, np.min_scalar_type(len(alphabet)))
    table[[ord(character) for character in alphabet]] = range(len(alphabet))
    ids = np.empty(len(text), table.dtype)
    for start in range(0, len(text), CHUNK):
        code_points = text[start : start + CHUNK].encode("utf-32-le")
        ids[start : start + CHUNK] = table[np.frombuffer(code_points, "<u4")]
    return Corpus(ids, alphabet, digest_of(text))
