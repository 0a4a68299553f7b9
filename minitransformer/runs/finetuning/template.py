"""Choosing the chat template, and the token that ends a reply.

A base model's vocabulary may hold a token such as <|im_end|> that pretraining never
saw. The plain template avoids it, and ends a reply as pretraining ended a text.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tokenizers

from minitransformer.checkpoints.chat import ChatTemplate, read_chat_settings
from minitransformer.checkpoints.hub import Model, find_file
from minitransformer.checkpoints.tokenizer import Tokenizer, read_tokenizer_file
from minitransformer.config import Config

PLAIN = (
    "{% for message in messages %}"
    "{{ message['role'] | capitalize + ':\\n' + message['content'] }}"
    "{{ (eos_token if message['role'] == 'assistant' else '') + '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)
NEW_END = "<|endoftext|>"  # for a model that has no end token


@dataclass(frozen=True)
class Format:
    template: ChatTemplate
    tokenizer: Tokenizer  # its files hold the template
    end_tokens: tuple[int, ...]  # the first one is the template's
    foreign_end: bool  # the model's config does not name that one
    unknown: int | None  # the id of a character that the vocabulary lacks
    longest_token: int  # no token stands for more characters

    @cached_property
    def end_texts(self) -> list[str]:
        return [self.tokenizer.decode([each]) for each in self.end_tokens]


def choose_format(model: Model, config: Config, tell: Callable[[str], None]) -> Format:
    inner = read_tokenizer_file(find_file(model, "tokenizer.json"))
    settings = read_chat_settings(model)
    tokenizer = Tokenizer(inner, settings=settings)
    ends = known = [n for n in config.end_tokens if n in tokenizer.added_tokens()]
    if settings.get("chat_template"):
        ends = ChatTemplate(settings, model).end_tokens(tokenizer, known)
    foreign_end = not set(ends) <= set(known)
    if not ends:
        inner.add_special_tokens([NEW_END])
        ends = [inner.get_vocab()[NEW_END]]
    if not settings.get("chat_template"):
        settings |= _plain_settings(inner, ends[0])
        tell("The model gets a plain chat template, with User: and Assistant:.")
    unknown = getattr(inner.model, "unk_token", None)
    return Format(
        ChatTemplate(settings, model),
        Tokenizer(inner, settings=settings),
        tuple(dict.fromkeys(ends)),
        foreign_end,
        inner.token_to_id(unknown) if unknown else None,
        max(map(len, inner.get_vocab())),
    )


def _plain_settings(inner: tokenizers.Tokenizer, end: int) -> dict[str, Any]:
    """Return the tokenizer's settings, with our own chat template.

    A template must itself write the token with which the tokenizer starts a text.
    """
    settings = {"chat_template": PLAIN, "eos_token": inner.id_to_token(end)}
    probe = inner.encode("Hello")
    if probe.special_tokens_mask[:1] == [1]:
        settings["bos_token"] = probe.tokens[0]
        settings["chat_template"] = "{{ bos_token }}" + PLAIN
    return settings
