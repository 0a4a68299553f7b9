"""Turn a model's name and a typed text into a `Reading`."""

import os
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any

import regex

from minitransformer import reference
from minitransformer.checkpoints import load_tokenizer, read_config
from minitransformer.checkpoints.hub import read_json
from minitransformer.checkpoints.tokenizer import Tokens, as_tokenizer
from minitransformer.config import Config
from minitransformer.errors import InputError
from minitransformer.viz.explorer.record import (
    MAX_TOKENS,
    SEPARATOR,
    Reading,
    check_length,
    record,
    twin_of,
)

MAX_CHARACTERS = 10_000  # checked first, so that a whole book is not tokenized
MAX_WRITTEN = 60  # tokens of an encoder-decoder's own output

# A word, and perhaps its number, in a script that does not set each word apart.
UNSPACED = regex.compile(
    r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}].*?)"
    r"(?:#([1-9][0-9]{0,5}))?"
)

# The three attentions of an encoder-decoder.
LAYERS = {
    "cross": ("decoder", "cross"),
    "encoder": ("encoder", "mixer"),
    "decoder": ("decoder", "mixer"),
}


class Reader:
    """Holds a model and its tokenizer. A stored model is loaded once a text has passed."""

    def __init__(
        self,
        model: Any,
        attention: str | None = None,
        output: str | None = None,
        tokenizer: Any = None,
    ) -> None:
        self._source, stored = model, isinstance(model, str | os.PathLike)
        if not (stored or isinstance(getattr(model, "config", None), Config)):
            raise InputError(
                "model is a hub name, a folder, or a model of either twin."
            )
        self._config = read_config(model) if stored else model.config
        # Without the path: a page that is shared shows no folders.
        self._name = (
            str(model).replace("\\", "/").rstrip("/").rpartition("/")[2]
            if stored
            else type(model).__name__
        )
        if self._config.image:
            raise InputError(f"{self._name} reads pictures; the explorer shows texts.")
        if tokenizer is None and not stored:
            raise InputError(
                "A model in memory needs tokenizer=; for bytes, text.BPE([])."
            )
        self._tokenizer = (
            load_tokenizer(model) if tokenizer is None else as_tokenizer(tokenizer)
        )
        if not self._config.encoder_depth and (attention, output) != (None, None):
            raise InputError(
                f"{self._name} has one stack; attention and output are for encoder-decoders."
            )
        if attention not in (None, *LAYERS):
            raise InputError(
                f"There is no attention {attention!r}; there are {', '.join(LAYERS)}."
            )
        self._attention = (attention or "cross") if self._config.encoder_depth else None
        self._output = None if output is None else self._tokenize(output)

    @cached_property
    def _model(self) -> Any:
        stored = isinstance(self._source, str | os.PathLike)
        return reference.load(self._source) if stored else self._source

    @cached_property
    def _scale(self) -> float | None:
        """Return a checkpoint's own factor for q · k, which loading folds into the queries.

        Those whose head size is called d_kv do not scale at all.
        """
        if self._source is self._model:
            return None
        settings = read_json(self._source, "config.json")
        return 1.0 if "d_kv" in settings else settings.get("attention_multiplier")

    def read(self, text: str, compare: str | None = None) -> list[Reading]:
        tokens = [self._tokenize(each) for each in (text, compare) if each is not None]
        return [self._in_its_own_terms(self._record(each)) for each in tokens]

    def pair(self, first: str, second: str) -> str:
        """Join two sentences into the one text that stands for them."""
        if SEPARATOR not in self._tokenize(first).pieces:
            raise InputError(f"{self._name} has no {SEPARATOR} to put between a pair.")
        self._tokenize(second)  # it may not be empty
        return f"{first} {SEPARATOR} {second}"

    @staticmethod
    def find(reading: Reading, word: str, among: range) -> int:
        """Return the first token of a word. "the#2" is the second "the"."""
        tokens = reading.tokens
        if unspaced := UNSPACED.fullmatch(word):
            found = []
            for match in regex.finditer(regex.escape(unspaced[1]), tokens.text):
                over = [i for i in among if match.start() in range(*tokens.spans[i])]
                found += over[:1]
            if (nth := int(unspaced[2] or 1)) <= len(found):
                return found[nth - 1]
        try:
            return tokens.find(word, among)
        except (
            InputError
        ):  # the labels that are shown count too, and the error lists them
            return replace(tokens, labels=reading.labels).find(word, among)

    def _tokenize(self, text: str) -> Tokens:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"The text has {len(text):,} characters; the explorer shows at most "
                f"{MAX_TOKENS} tokens, from at most {MAX_CHARACTERS:,} characters."
            )
        tokens = self._tokenizer.encode(text)
        check_length(self._config, "The text has", len(tokens.ids))
        marks = zip(tokens.special, tokens.pieces, strict=True)
        return replace(tokens, special=[added or p == SEPARATOR for added, p in marks])

    def _record(self, tokens: Tokens) -> Reading:
        kind = self._attention
        if kind is None:
            return record(self._model, self._name, tokens, [tokens.ids])
        output = self._decoder_input(tokens)
        shown = {"encoder": tokens, "decoder": output, "cross": tokens + output}[kind]
        check_length(self._config, "Text and output have", len(shown.ids))
        name, inputs = f"{self._name}, {kind} attention", [tokens.ids, output.ids]
        split = len(tokens.ids) if kind == "cross" else 0
        reading = record(self._model, name, shown, inputs, LAYERS[kind], split)
        return replace(reading, text=tokens.text)

    def _in_its_own_terms(self, reading: Reading) -> Reading:
        if self._scale is None:
            return reading
        folded = self._scale * reading.q.shape[-1] ** 0.5
        return replace(reading, q=reading.q / folded, scale=self._scale)

    def _decoder_input(self, source: Tokens) -> Tokens:
        """Return the start token, and then the given output or else the model's own."""
        config = self._config
        if self._attention == "encoder":
            ids = []
        elif self._output:
            ids = [each for each in self._output.ids if each not in config.end_tokens]
        else:
            most = min(MAX_WRITTEN, config.context - 1)
            twin = import_module(twin_of(self._model))
            ids = twin.generate(self._model, source.ids, max_tokens=most)
        return self._tokenizer.spell_out(config.start_token, ids)
