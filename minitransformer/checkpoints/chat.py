"""Writing a conversation out as the text that a chat model was trained on."""

import json
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

from minitransformer.checkpoints.hub import GPT2, SMOLLM2, MissingFile, Model, read_json
from minitransformer.checkpoints.tokenizer import Tokenizer, read_settings
from minitransformer.errors import InputError

Messages = Sequence[Mapping[str, Any]]

_PROBE = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Bye"},
]


def chat_text(model: Model, messages: Messages) -> str:
    """Return the messages as the model's chat template writes them.

    Each message has a "role" and a "content". The text ends where the reply begins.
    """
    return read_template(model).render(messages)


def read_template(model: Model) -> "ChatTemplate":
    settings = read_chat_settings(model)
    if not settings.get("chat_template"):
        raise InputError(
            f"{model} is not a chat model: it has no chat template, in "
            "chat_template.jinja or in tokenizer_config.json."
        )
    return ChatTemplate(settings, model)


def read_chat_settings(model: Model) -> dict[str, Any]:
    """Return the tokenizer's settings.

    An unreadable file never passes for one with no template.
    """
    try:
        settings = read_settings(model)
    except InputError:
        if model in (GPT2, SMOLLM2):  # they have none, so a class needs no network
            return {}
        raise
    if not settings.get("chat_template"):
        with suppress(MissingFile):
            read_json(model, "tokenizer_config.json")
    return settings


class ChatTemplate:
    """The template in a tokenizer's settings."""

    def __init__(self, settings: Mapping[str, Any], model: Model) -> None:
        sources = settings["chat_template"]
        if isinstance(sources, list):
            named = [each for each in sources if isinstance(each, dict)]
            sources = {str(each.get("name")): each.get("template") for each in named}
        if not isinstance(sources, dict):
            sources = {"default": sources}
        if not isinstance(sources.get("default"), str):
            raise InputError(f"{model} has no default chat template.")
        self.source, self._model = sources["default"], model
        self._source_with_tools = str(sources.get("tool_use", self.source))
        self._tokens = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in settings.items()
            if name.endswith("_token")
        }

    def end_tokens(self, tokenizer: Tokenizer, known: Sequence[int]) -> list[int]:
        """Return the tokens that end a reply: first the template's, then the `known` ones.

        A model's config may name only the token that ended a text in pretraining.
        """
        added = tokenizer.added_tokens()

        def after_reply(messages: Messages) -> list[int]:
            try:
                text = self.render(messages, add_generation_prompt=False)
            except InputError:  # it wants another kind of chat
                return []
            after = text.rpartition("Hello")[2].partition("Bye")[0]
            ids = tokenizer.ids(after, special=False) if "Hello" in text else []
            return [n for n in ids if n in added and added[n].content.strip()]

        last = after_reply(_PROBE[:2])
        found = (
            [n for n in last if added[n].special or n in known]
            or last[-1:]
            # Some templates end a reply only by beginning the next message.
            or [n for n in after_reply(_PROBE) if n in known]
        )
        return list(dict.fromkeys([*found[:1], *known]))

    def render(
        self,
        messages: Messages,
        add_generation_prompt: bool = True,
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """Apply the template. `variables` are its other inputs, such as `tools`."""
        from jinja2 import TemplateError

        inputs = {**self._tokens, "tools": None, "documents": None, **(variables or {})}
        source = self.source if inputs["tools"] is None else self._source_with_tools
        try:
            return _compile(source).render(
                inputs, messages=messages, add_generation_prompt=add_generation_prompt
            )
        except Exception as error:  # a template can raise anything
            files = [
                each.filename for each in traceback.extract_tb(error.__traceback__)
            ]
            if not isinstance(error, TemplateError) and "<template>" not in files:
                raise
            raise InputError(
                f"The chat template of {self._model} failed: {error}"
            ) from None


@lru_cache
def _compile(source: str) -> Any:
    from jinja2 import nodes
    from jinja2.ext import Extension, loopcontrols
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # it is others' code

    class Generation(Extension):
        """{% generation %} marks a reply for training, and changes no text."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            body = parser.parse_statements(("name:endgeneration",), True)
            return nodes.Scope(body)

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, Generation]
    )
    sandbox.filters["tojson"] = _to_json
    helpers = {"raise_exception": _refuse, "strftime_now": time.strftime}
    return sandbox.from_string(source, helpers)


def _refuse(message: Any) -> NoReturn:
    raise ValueError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Write JSON as transformers does.

    Jinja's own filter sorts the keys, and escapes what HTML would read.
    """
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)
