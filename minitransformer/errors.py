"""The exception for input that the user can put right."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause."""

    def _render_traceback_(self) -> list[str]:
        """Make Jupyter show the message alone, as the command line does."""
        return [f"{type(self).__name__}: {self}"]


class NoNetwork(InputError):
    """A model's weights are in the cache, and the hub cannot be asked for more files."""
