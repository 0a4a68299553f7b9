"""Reading a file with one chat on each line, and splitting it."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.common.files import parse_json, read_text
from minitransformer.errors import InputError

MAX_BYTES = 50_000_000
MAX_VALIDATION = 200  # chats
ROLES = ("system", "user", "assistant", "tool")
FORM = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", ...}]}'

Message = dict[str, Any]


@dataclass(frozen=True)
class Chat:
    line: int
    messages: list[Message]  # up to the last reply
    unanswered: bool = False  # the line had more messages after that
    others: dict[str, Any] = field(default_factory=dict)  # its other keys

    @property
    def system(self) -> list[Message]:
        """Return the message that a key "system" beside "messages" stands for, if there is one."""
        text = self.others.get("system")
        return [{"role": "system", "content": text}] if text else []


def is_learned(message: Message) -> bool:
    """Say whether the loss covers a message. A reply with the weight 0 is only context."""
    return message["role"] == "assistant" and message.get("weight", 1) == 1


def read_chats(path: Path) -> list[Chat]:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    content, chats, faults = read_text(path), [], {}
    if isinstance(parse_json(content), list):
        raise InputError(
            f"{path} is one JSON list, from line 1 on. Save each chat on a line of its "
            f"own, with no brackets or commas between them: {FORM}."
        )
    # Not splitlines: JSON allows U+2028 inside a string.
    for number, line in enumerate(content.split("\n"), 1):
        try:
            if line.strip():
                chats.append(_read_chat(number, line.strip()))
        except InputError as fault:
            faults[number] = str(fault)
    if faults:
        first, *others = faults
        also = f" Also unusable: {name_lines(others)}." if others else ""
        raise InputError(f"{path}, line {first}: {faults[first]}{also}")
    return chats


def name_lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:10]))}{more}"


def _read_chat(number: int, line: str) -> Chat:
    try:
        record = json.loads(line, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        cause = str(error).replace("line 1 ", "").partition(" (char")[0]
        raise InputError(
            f"this is not JSON ({cause}). Each line is one whole chat: {FORM}."
        ) from None
    except ValueError as error:  # a repeated key, or a number with too many digits
        raise InputError(str(error)) from None
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
        raise InputError(f'there is no list of "messages". Each line is {FORM}.')
    messages = [_read_message(*each) for each in enumerate(record.pop("messages"), 1)]
    replies = [n for n, each in enumerate(messages) if each["role"] == "assistant"]
    if not replies:
        raise InputError('the chat has no reply: no message has the role "assistant".')
    if replies[0] == 0:
        raise InputError("the chat begins with a reply. Put a message before it.")
    if not any(map(is_learned, messages)):
        raise InputError(
            'every reply has the "weight" 0, so there is nothing to learn.'
        )
    others, end = _filled(record), replies[-1] + 1
    _check_others(others, messages)
    return Chat(number, messages[:end], not is_learned(messages[-1]), others)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key that is given twice. `json` would keep only its last value."""
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key:.40}" occurs twice in one pair of braces.')
    return found


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that have a value. An exported table gives every key to every row."""
    return {key: each for key, each in record.items() if each not in (None, "", [], {})}


def _check_others(others: dict[str, Any], messages: list[Message]) -> None:
    for key, kind, name in [
        ("system", str, "a text in quotes"),
        ("tools", list, "a list"),
        ("documents", list, "a list"),
        ("chat_template_kwargs", dict, "an object in braces"),
    ]:
        if key in others and not isinstance(others[key], kind):
            raise InputError(f'"{key}" is not {name}.')
    if "system" in others and messages[0]["role"] == "system":
        raise InputError('there is both a key "system" and a system message. Keep one.')
    if others.get("weight", 1) != 1:
        raise InputError('a whole chat cannot have a "weight". Give it to a reply.')


def _read_message(number: int, stored: Any) -> Message:
    message = _filled(stored) if isinstance(stored, dict) else {}
    calls = "tool_calls" in message or "function_call" in message
    if "role" not in message or not (calls or "content" in stored):
        raise InputError(f'message {number} needs a "role" and a "content".')
    role, content = message["role"], stored.get("content")
    if role not in ROLES:
        raise InputError(
            f"message {number} has the role {role!r:.40}; the roles are {', '.join(ROLES)}."
        )
    if not (isinstance(content, str) or (calls and content is None)):
        raise InputError(f"the content of message {number} is not a text in quotes.")
    if role == "assistant" and not calls and not str(content).strip():
        raise InputError(f"message {number} is an empty reply.")
    if message.get("weight", 0) not in ((0, 1) if role == "assistant" else (0,)):
        raise InputError(
            f'message {number} has the "weight" {message["weight"]!r:.40}. A reply has '
            "1, to be learned, or 0, to be context. Other messages are always context."
        )
    return message | {"content": content}


def split_chats(chats: list[Chat]) -> tuple[list[Chat], list[Chat]]:
    """Return the training set, and a tenth as the validation set, the same for every seed.

    A chat goes where its copies go, and where any chat goes that it continues.
    """
    beginnings = [_beginnings(chat) for chat in chats]
    whole = {each[-1] for each in beginnings}
    keys = [next(key for key in each if key in whole) for each in beginnings]
    different = list(dict.fromkeys(keys))
    if len(different) < 2:
        raise InputError(
            "Fine-tuning needs at least 2 different chats, since one is kept for "
            "validation. To teach a format, give it 50 or more."
        )
    count = min(max(len(different) // 10, 1), MAX_VALIDATION)
    order = np.random.default_rng(0).permutation(len(different))
    kept = {different[index] for index in order[:count]}
    return (
        [chat for chat, key in zip(chats, keys, strict=True) if key not in kept],
        [chat for chat, key in zip(chats, keys, strict=True) if key in kept],
    )


def _beginnings(chat: Chat) -> list[int]:
    """Return a hash of the first message, of the first two, and so on. Spacing is ignored."""
    hashes = [0]
    for each in chat.system + chat.messages:
        words = (each["content"] or "").split()
        hashes.append(hash((hashes[-1], each["role"], *words)))
    return hashes[1:]
