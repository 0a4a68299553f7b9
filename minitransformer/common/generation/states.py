"""What the mixers of chapters 16 and 18 keep during generation, in either twin."""

from dataclasses import dataclass
from typing import Any


@dataclass
class RecurrentState:
    """A matrix for each head, and the convolution's last rows. It cannot rewind."""

    conv_state: Any
    matrix: Any = None

    @property
    def nbytes(self) -> int:
        return self.conv_state.nbytes + (
            0 if self.matrix is None else self.matrix.nbytes
        )


@dataclass(frozen=True)
class DConvCache:
    """Keys and values from after the convolution, and a few rows from before it."""

    cache: Any
    conv_state: Any

    def update(self, new: Any) -> Any:
        return self.cache.update(new)

    def rewind(self, length: int) -> None:
        self.conv_state.rewind(length)
        self.cache.rewind(length)

    @property
    def nbytes(self) -> int:
        return self.cache.nbytes + self.conv_state.nbytes
