"""What the families' config.json files have in common."""

from typing import Any, NoReturn

from minitransformer.config.checks import require_choice
from minitransformer.errors import InputError

ACTIVATIONS = {  # their names, and ours
    **{name: name for name in ("gelu", "relu", "sigmoid", "silu")},
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python": "gelu",
    "swish": "silu",
    "relu2": "relu_squared",
}


class Settings(dict[str, Any]):
    """What a JSON file holds. To ask for a setting that it lacks is an InputError."""

    def __init__(self, values: dict[str, Any], source: object) -> None:
        super().__init__(values)
        self.source = source

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"{self.source} lacks {name!r}.")

    def changed(self, changes: dict[str, Any]) -> "Settings":
        return Settings(self | changes, self.source)

    def with_defaults(self, defaults: dict[str, Any]) -> "Settings":
        return Settings(defaults | self, self.source)

    def optional(self, name: str, kind: type) -> Any:
        """Return a list or a dict, which is empty if the file gives none."""
        value = self.get(name) or kind()
        if not isinstance(value, kind):
            raise InputError(f"{self.source} has a bad value: {name}={value!r:.80}.")
        return value

    def count(self, name: str, least: int = 1) -> int:
        """Return a whole number, checked here because it is used before `Config` sees it."""
        value = self[name]
        if not isinstance(value, int) or value < least:
            raise InputError(f"{self.source} has a bad value: {name}={value!r:.80}.")
        return value


def activation(name: object) -> str:
    require_choice("activation", str(name), ACTIVATIONS)
    return ACTIVATIONS[str(name)]


def require(settings: Settings, **implemented: object) -> None:
    """Refuse a setting that changes the maths, unless it has the one value that we know."""
    for name, value in implemented.items():
        if settings.get(name) not in (None, value):
            shown = repr(settings[name])[:80]
            raise InputError(f"The setting {name}={shown} is not implemented.")


def saved_as(settings: Settings, *endings: str) -> bool:
    """Say whether the class that saved the model has a name with one of these endings."""
    return any(
        str(name).endswith(endings) for name in settings.optional("architectures", list)
    )


def end_tokens(settings: Settings) -> tuple[int, ...]:
    ids = settings.get("eos_token_id")
    ids = () if ids is None else tuple(ids) if isinstance(ids, list) else (ids,)
    if not all(isinstance(each, int) for each in ids):
        raise InputError(f"eos_token_id must hold ids of tokens, not {ids!r:.80}.")
    return ids
