"""A user's text as the tokens of a BPE that is learned from it."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import regex
import tokenizers

from minitransformer.checkpoints.gpt2_merges import convert_bpe
from minitransformer.checkpoints.tokenizer import read_tokenizer_file
from minitransformer.errors import InputError
from minitransformer.runs.training.characters import Corpus, digest_of, read_normalised
from minitransformer.text import train_bpe

MAX_VOCAB = 65_536
SAMPLE, SLICES = 2_000_000, 200  # the most bytes that the merges are learned from
CHUNK = regex.compile(r"(?s).{1,100000}\s{0,1000}\S{0,1000}")  # it ends with a word


@dataclass(frozen=True, kw_only=True)
class Subwords(Corpus):
    tokenizer: tokenizers.Tokenizer
    boundary: int  # the first token of the validation set
    validation_characters: int

    def split(self) -> list[np.ndarray]:
        return np.split(self.ids, [self.boundary])

    def tokenizer_file(self) -> bytes:
        return self.tokenizer.to_str().encode()


def read_subwords(path: Path, least: int, vocab: int, kept: Path | None) -> Subwords:
    """Read a text as BPE tokens. `kept` is the tokenizer file of a run that resumes."""
    if not 256 <= vocab <= MAX_VOCAB:
        raise InputError(
            f"--vocab must be from 256 (the bytes alone) to {MAX_VOCAB:,}, not {vocab}."
        )
    text = read_normalised(path, least)
    cut = len(text) * 9 // 10  # in characters: no merge may see the validation set
    tokenizer = read_tokenizer_file(kept) if kept else _learn(text[:cut], vocab)
    training, validation = (_encode(tokenizer, t) for t in (text[:cut], text[cut:]))
    if len(training) < least * 9 // 10 or len(validation) < least // 10:
        raise InputError(
            f"{path} is too short for --vocab {vocab}: it gives {len(training):,} tokens "
            f"for training and {len(validation):,} for validation, and a run needs "
            f"{least * 9 // 10} and {least // 10}."
        )
    ids = tokenizer.get_vocab()
    return Subwords(
        np.concatenate([training, validation]),
        sorted(ids, key=ids.__getitem__),
        digest_of(text),
        vocab,
        tokenizer=tokenizer,
        boundary=len(training),
        validation_characters=len(text) - cut,
    )


def _learn(text: str, vocab: int) -> tokenizers.Tokenizer:
    """Learn a BPE. `train_bpe` is plain Python, so it gets slices of a long text."""
    if (size := len(text.encode())) > SAMPLE:
        length = len(text) * SAMPLE // size // SLICES
        starts = (len(text) * n // SLICES for n in range(SLICES))
        text = "\n".join(text[start : start + length] for start in starts)
    with warnings.catch_warnings(action="ignore"):  # the command says if pairs ran out
        tokenizer = convert_bpe(train_bpe(text, vocab))
    tokenizer.normalizer = tokenizers.normalizers.NFC()
    return tokenizer


def _encode(tokenizer: tokenizers.Tokenizer, text: str) -> np.ndarray:
    encodings = (tokenizer.encode(chunk[0]) for chunk in CHUNK.finditer(text))
    return np.concatenate([np.array(each.ids, np.uint16) for each in encodings])
