"""Pairs of English and German sentences: synthetic ones, or those in your own file."""

import csv
import io
import os
import re
from typing import NamedTuple

import numpy as np

from minitransformer.common.files import read_text
from minitransformer.errors import InputError

Pair = tuple[str, str]

# A spreadsheet puts quotes around every cell that holds any, and doubles those inside.
_CELL = r'(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)'
_SPREADSHEET = re.compile(rf"{_CELL}(?:[\t\n]{_CELL})*+")


def _table(entries: str) -> list[list[str]]:
    return [entry.split() for entry in entries.split(",")]


# English, German, and the gender: masculine, feminine or neuter.
NOUNS = _table(
    "dog Hund m, bird Vogel m, fish Fisch m, king König m, teacher Lehrer m,"
    "server Server m, fox Fuchs m, cook Koch m, cat Katze f, mouse Maus f, cow Kuh f,"
    "woman Frau f, request Anfrage f, duck Ente f, owl Eule f, goat Ziege f,"
    "horse Pferd n, child Kind n, sheep Schaf n, girl Mädchen n, pig Schwein n,"
    "camel Kamel n, chicken Huhn n, zebra Zebra n"
)
ADJECTIVES = _table(
    "small klein, big groß, old alt, young jung, fast schnell, slow langsam,"
    "clever klug, loud laut, sad traurig, hungry hungrig"
)
# The present and the participle, in English and then in German.
VERBS = _table(
    "sees seen sieht gesehen, finds found findet gefunden, hears heard hört gehört,"
    "loves loved liebt geliebt, paints painted malt gemalt, chases chased jagt gejagt,"
    "visits visited besucht besucht, forgets forgotten vergisst vergessen,"
    "calls called ruft gerufen, needs needed braucht gebraucht"
)
LINKS = _table("because weil, although obwohl, while während")


class _Form(NamedTuple):
    article: str
    ending: str  # of the adjective


# By the English article and the gender: as the subject, and as the object.
_FORMS = {
    ("the", "m"): (_Form("der", "e"), _Form("den", "en")),
    ("the", "f"): (_Form("die", "e"),) * 2,
    ("the", "n"): (_Form("das", "e"),) * 2,
    ("every", "m"): (_Form("jeder", "e"), _Form("jeden", "en")),
    ("every", "f"): (_Form("jede", "e"),) * 2,
    ("every", "n"): (_Form("jedes", "e"),) * 2,
    ("my", "m"): (_Form("mein", "er"), _Form("meinen", "en")),
    ("my", "f"): (_Form("meine", "e"),) * 2,
    ("my", "n"): (_Form("mein", "es"),) * 2,
}


def _pick(rng: np.random.Generator, table: list[list[str]]) -> list[str]:
    return table[rng.integers(len(table))]


def _phrase(rng: np.random.Generator, is_object: bool) -> Pair:
    (noun, nomen, gender), article = (
        _pick(rng, NOUNS),
        ("the", "every", "my")[rng.integers(3)],
    )
    form = _FORMS[article, gender][is_object]
    if rng.random() < 0.6:
        return f"{article} {noun}", f"{form.article} {nomen}"
    adjective, stem = _pick(rng, ADJECTIVES)
    return (
        f"{article} {adjective} {noun}",
        f"{form.article} {stem}{form.ending} {nomen}",
    )


def _clause(rng: np.random.Generator, main: bool) -> Pair:
    """Return one clause in both languages.

    German puts a participle last, and after a word like weil, the other verb too.
    """
    (subject, wer), (thing, wen) = _phrase(rng, False), _phrase(rng, True)
    sees, seen, sieht, gesehen = _pick(rng, VERBS)
    if rng.random() < 0.5:
        german = f"{wer} {sieht} {wen}" if main else f"{wer} {wen} {sieht}"
        return f"{subject} {sees} {thing}", german
    german = f"{wer} hat {wen} {gesehen}" if main else f"{wer} {wen} {gesehen} hat"
    return f"{subject} has {seen} {thing}", german


def synthetic_translations(count: int, seed: int = 0) -> list[Pair]:
    """Return different sentences of one to three clauses, made by rules."""
    rng, pairs = np.random.default_rng(seed), dict[str, str]()
    while len(pairs) < count:
        english, german = _clause(rng, main=True)
        for _ in range(rng.integers(3)):
            (link, weil), (more, mehr) = _pick(rng, LINKS), _clause(rng, main=False)
            english, german = f"{english} {link} {more}", f"{german} , {weil} {mehr}"
        pairs[english] = german
    return list(pairs.items())


def read_translations(path: str | os.PathLike[str]) -> list[Pair]:
    """Read a sentence, a tab and its translation from each line; ignore further columns.

    Quotes are a spreadsheet's if all in the file can be, and else part of the sentences.
    """
    text, pairs = read_text(path), []
    rows = csv.reader(
        io.StringIO(text),
        delimiter="\t",
        quoting=csv.QUOTE_MINIMAL if _SPREADSHEET.fullmatch(text) else csv.QUOTE_NONE,
    )
    try:
        for row in rows:
            source, target, *others = (each.strip() for each in [*row, "", ""])
            if source and target:
                pairs.append((source, target))
            elif any([source, target, *others]):
                raise csv.Error
    except csv.Error:  # or a cell is longer than any sentence
        raise InputError(
            f"Line {rows.line_num} of {path} is not two sentences with a tab between."
        ) from None
    return pairs
