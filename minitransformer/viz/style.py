"""The course's colours. The hues are Okabe and Ito's, which suit colour-blind eyes."""

from collections.abc import Iterable

from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb

QUERY, KEY, VALUE = "#d55e00", "#0072b2", "#009e73"
NUMPY, PYTORCH = "#56b4e9", "#e69f00"
WEIGHT, LESS = "#6a45b8", "#b8860b"  # attention, and the other side of a difference
INK, GREY = "#222222", "#777777"
GROUPS = [
    "#e69f00",
    "#56b4e9",
    "#009e73",
    "#f0e442",
    "#0072b2",
    "#d55e00",
    "#cc79a7",
    GREY,
]

WEIGHTS = LinearSegmentedColormap.from_list("weights", ["white", WEIGHT])
DIFFERENCES = LinearSegmentedColormap.from_list("differences", [LESS, "white", WEIGHT])

_RESERVED = {"NumPy": NUMPY, "PyTorch": PYTORCH, "value length": VALUE}
_SERIES = [WEIGHT, LESS, GREY, "#cc79a7", INK, "#44aa99"]


def series_colours(names: Iterable[str]) -> dict[str, str]:
    """Return one colour a name. The libraries, and values, always get their own."""
    return {
        name: _RESERVED.get(name, _SERIES[index % len(_SERIES)])
        for index, name in enumerate(names)
    }


def tint(colour: str, strength: float = 0.18) -> str:
    """Return a pale version of a colour, to write on."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour))
    return to_hex((red, green, blue))
