"""Pictures of matrices."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from minitransformer.viz.picture import Picture, drawable, finish, styled
from minitransformer.viz.style import (
    DIFFERENCES,
    INK,
    KEY,
    QUERY,
    WEIGHTS,
    series_colours,
    tint,
)


@styled
def heat_maps(
    panels: Mapping[str, ArrayLike],
    rows: Sequence[object],
    columns: Sequence[object],
    *,
    title: str,
    alt: str,
    ylabel: str = "query",
    xlabel: str = "key",
    scale: str | None = "attention weight",
    digits: int = 2,
) -> Picture:
    """Draw matrices on one colour scale, with their numbers where there is room.

    With no `scale`, they are masks: a cell is filled or not.
    """
    matrices = [np.asarray(matrix, dtype=float) for matrix in panels.values()]
    across = len(panels) if len(panels) <= 3 else math.ceil(len(panels) / 2)
    down = math.ceil(len(panels) / across)
    cell = min(0.42, (6.2 if len(columns) <= 40 else 16) / (across * len(columns)))
    figure = Figure(
        (
            max(8, across * cell * len(columns) + 2),
            down * (cell * len(rows) + 0.4) + 1.3,
        )
    )
    figure.set_layout_engine("compressed")
    grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
    top = max(np.abs(matrix).max() for matrix in matrices) or 1
    signed = any(matrix.min() < 0 for matrix in matrices)
    for axes, name, matrix in zip(grid.flat, panels, matrices, strict=False):
        image = axes.imshow(
            matrix, DIFFERENCES if signed else WEIGHTS, vmin=-top * signed, vmax=top
        )
        axes.set_title(drawable(name), loc="left")
        axes.spines[:].set_visible(True)
        if not scale:
            axes.hlines(
                np.arange(len(rows) - 1) + 0.5, -0.5, len(columns) - 0.5, "white"
            )
            axes.vlines(
                np.arange(len(columns) - 1) + 0.5, -0.5, len(rows) - 0.5, "white"
            )
        if scale and cell > 0.16 + 0.09 * digits:
            _write_numbers(axes, matrix, top, digits, cell)
        names = [drawable(str(column)) for column in columns]
        size = min(11 if cell > 0.22 else 9, cell * 64)
        turn = 90 if max(map(len, names)) > 3 else 0
        axes.set_xticks(range(len(columns)), names, rotation=turn, size=size)
        axes.set_yticks(
            range(len(rows)), [drawable(str(row)) for row in rows], size=size
        )
        axes.set_xlabel(xlabel, color=KEY if xlabel.startswith("key") else INK)
        axes.set_ylabel(ylabel, color=QUERY if ylabel.startswith("query") else INK)
        axes.label_outer()
    for axes in grid.flat[len(panels) :]:
        axes.set_axis_off()
    if scale:
        figure.colorbar(image, ax=grid, label=scale, shrink=0.8, pad=0.02)
    return finish(figure, title, alt)


def _write_numbers(
    axes: Axes, matrix: np.ndarray, top: float, digits: int, cell: float
) -> None:
    """Write the numbers as large as fits in a cell of that many inches."""
    longest = max(len(f"{value:.{digits}f}") for value in matrix.flat)
    size = min(11, 95 * cell / longest)
    for (row, column), value in np.ndenumerate(matrix):
        if round(value, digits):
            colour = "white" if value > 0.6 * top else INK
            number = f"{value:.{digits}f}"
            axes.text(
                column, row, number, ha="center", va="center", c=colour, size=size
            )


@styled
def grids(panels: Mapping[str, ArrayLike], *, title: str, alt: str) -> Picture:
    """Draw small 2-D arrays, entry by entry. Entries that start alike share a colour."""
    tables = {name: np.asarray(table).astype(str) for name, table in panels.items()}
    colours = series_colours(
        sorted({str(e)[0] for t in tables.values() for e in t.flat})
    )
    widths = [table.shape[1] for table in tables.values()]
    height = max(table.shape[0] for table in tables.values())
    figure = Figure((8, 0.9 + 0.42 * height))
    row_of_axes = figure.subplots(1, len(tables), width_ratios=widths, squeeze=False)[0]
    for axes, (name, table) in zip(row_of_axes, tables.items(), strict=True):
        for (row, column), entry in np.ndenumerate(table):
            fill = tint(colours[entry[0]], 0.35)
            axes.add_patch(Rectangle((column, row), 1, 1, fc=fill, ec="white", lw=2))
            axes.text(column + 0.5, row + 0.5, entry, ha="center", va="center")
        axes.set(xlim=(0, table.shape[1] * 1.15), ylim=(height, 0))
        axes.set_title(name, loc="left")
        axes.set_axis_off()
    return finish(figure, title, alt)


@styled
def surfaces(
    panels: Mapping[str, ArrayLike],
    x: ArrayLike,
    y: ArrayLike,
    *,
    title: str,
    alt: str,
    xlabel: str,
    ylabel: str,
    scale: str,
    top: float | None = None,
) -> Picture:
    """Draw signed numbers over two numeric axes, a row for each y. `top` fixes the scale."""
    figure = Figure((8, 3.7 if len(panels) < 3 else 2.9))
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    top = top or max(np.abs(np.asarray(each)).max() for each in panels.values())
    for axes, (name, values) in zip(row, panels.items(), strict=True):
        mesh = axes.pcolormesh(x, y, values, cmap=DIFFERENCES, vmin=-top, vmax=top)
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.set_title(name, loc="left")
        axes.label_outer()
    figure.colorbar(mesh, ax=row, label=scale, pad=0.02)
    return finish(figure, title, alt)
