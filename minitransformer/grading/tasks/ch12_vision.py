"""These are the tasks of chapter 12: patches, their positions and their attention."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Chapter, Task
from minitransformer.grading.tasks.common import Shape, draw, softmax


def _squares(picture: Array, size: int) -> Array:
    """Return the patches as (rows, columns, channels, size, size)."""
    windows = np.lib.stride_tricks.sliding_window_view(picture, (size, size), (1, 2))
    return np.moveaxis(windows[:, ::size, ::size], 0, 2)


def _listed(squares: Array) -> Array:
    return squares.reshape(len(squares) * squares.shape[1], -1)


cut_patches = Task(
    name="cut_patches",
    points=2,
    cases=lambda rng: [
        {"picture": draw(rng, shape), "size": size}
        for shape, size in (
            ((1, 2, 4), 2),
            ((2, 3, 2), 1),
            ((3, 4, 4), 2),
            ((2, 12, 15), 3),
        )
    ],
    oracle=lambda picture, size: _listed(_squares(picture, size)),
    misconceptions={
        "A bare reshape cuts strips from the rows of pixels. Axes must be swapped too.": (
            lambda picture, size: picture.reshape(-1, len(picture) * size * size)
        ),
        "Your patches go down the columns. They should be in reading order.": (
            lambda picture, size: _listed(_squares(picture, size).swapaxes(0, 1))
        ),
        "Within a patch, your channels alternate. Each should come whole, in turn.": (
            lambda picture, size: _listed(np.moveaxis(_squares(picture, size), 2, -1))
        ),
        "Within a patch, your pixels go down the columns. They should go row by row.": (
            lambda picture, size: _listed(_squares(picture, size).mT)
        ),
        "The channels are still your outermost axis, "
        "so a row holds several patches of one channel.": (
            lambda picture, size: np.moveaxis(_squares(picture, size), 2, 0).reshape(
                -1, len(picture) * size * size
            )
        ),
        "Each patch should be flattened into one row.": (
            lambda picture, size: np.concatenate(_squares(picture, size))
        ),
    },
)


_EMBEDDING, _POSITIONS = 100 * 3 * (8 * 8 - 16 * 16), 100 * (64 - 16)

parameter_change = Task(
    name="parameter_change",
    points=1,
    oracle=lambda: _EMBEDDING + _POSITIONS,
    misconceptions={
        "The size is right. Does the number grow, or fall?": lambda: (
            -_EMBEDDING - _POSITIONS
        ),
        "That is the patch embedding alone. One more weight depends on the patches.": lambda: (
            _EMBEDDING
        ),
        "That is the table of positions alone. What else depends on a patch's size?": lambda: (
            _POSITIONS
        ),
        "The blocks do not change, but two weights in front of them do.": lambda: 0,
        "A patch of a colour picture holds three numbers for each pixel.": lambda: (
            _EMBEDDING // 3 + _POSITIONS
        ),
        "One of the two weights grows, and the other shrinks.": lambda: (
            _EMBEDDING - _POSITIONS
        ),
        "A smaller patch has fewer pixels, so the patch embedding shrinks.": lambda: (
            _POSITIONS - _EMBEDDING
        ),
        "The patches get smaller in both directions, so there are four times as many.": lambda: (
            _EMBEDDING + 1600
        ),
        "The class token's position is in the table both before and after.": lambda: (
            _EMBEDDING + _POSITIONS + 100
        ),
    },
)


def _merged(x: Array, columns: int, axes: Shape = (0, 1, 3, 2, 4, 5)) -> Array:
    """Merge the patches. Axes 1 and 3 pick the square, and 2 and 4 its corner."""
    batch, _, width = x.shape
    cut = x.reshape(batch, -1, 2, columns // 2, 2, width)
    return cut.transpose(axes).reshape(batch, -1, 4 * width)


_in_a_row = partial(_merged, axes=(0, 1, 2, 3, 4, 5))

merge_patches = Task(
    name="merge_patches",
    points=2,
    cases=lambda rng: [
        {"x": draw(rng, (batch, rows * columns, width)), "columns": columns}
        for batch, rows, columns, width in (
            (1, 2, 2, 1),
            (1, 2, 4, 1),
            (1, 4, 4, 2),
            (2, 4, 6, 3),
        )
    ],
    oracle=_merged,
    buggy=_in_a_row,
    misconceptions={
        "A reshape alone joins four patches that follow each other in reading order.": _in_a_row,
        "The right patches are joined, but the bottom left comes before the top right.": partial(
            _merged, axes=(0, 1, 3, 4, 2, 5)
        ),
        "The merged patches go down the columns. They should be in reading order.": partial(
            _merged, axes=(0, 3, 1, 2, 4, 5)
        ),
        "The features of the four patches alternate. Each vector should come whole.": partial(
            _merged, axes=(0, 1, 3, 5, 2, 4)
        ),
        "The axes that say which corner come before those that say which square.": partial(
            _merged, axes=(0, 2, 4, 1, 3, 5)
        ),
        "Rows and columns have changed places, "
        "which shows when the grid is not square.": lambda x, columns: _merged(
            x, x.shape[1] // columns
        ),
        "You join patches that lie half the grid apart. "
        "Split each side into (squares, 2), not (2, squares).": lambda x, columns: (
            x.reshape(len(x), 2, -1, 2, columns // 2, x.shape[2])
            .transpose(0, 2, 4, 1, 3, 5)
            .reshape(len(x), -1, 4 * x.shape[2])
        ),
    },
)


def _rollout(
    weights: Array,
    heads: Callable[..., Array] = np.mean,
    residual: Callable[[Array, Array], Array] = lambda w, eye: (w + eye) / 2,
    join: Callable[[Array, Array], Array] = lambda below, layer: layer @ below,
) -> Array:
    return reduce(join, residual(heads(weights, axis=1), np.eye(weights.shape[-1])))


attention_rollout = Task(
    name="attention_rollout",
    points=2,
    cases=lambda rng: [
        {"weights": softmax(draw(rng, (layers, heads, n, n)))}
        for layers, heads, n in ((1, 1, 2), (2, 1, 3), (3, 3, 3), (4, 2, 5))
    ],
    oracle=_rollout,
    misconceptions={
        "The matrices are multiplied in the wrong order. A later layer goes on the left.": partial(
            _rollout, join=np.matmul
        ),
        "You multiply entry by entry. The equation has a matrix product.": partial(
            _rollout, join=np.multiply
        ),
        "You add the layers. The equation multiplies them.": partial(
            _rollout, join=np.add
        ),
        "That is the last layer alone. The product must carry over from layer to layer.": partial(
            _rollout, join=lambda below, layer: layer
        ),
        "The identity matrix, which stands for the residual stream, is missing.": partial(
            _rollout, residual=lambda w, eye: w
        ),
        "You add the identity matrix, but do not halve, so a row no longer sums to 1.": partial(
            _rollout, residual=np.add
        ),
        "You add a number to every entry. I is the identity matrix, "
        "with 1 only on its diagonal.": partial(
            _rollout, residual=lambda w, eye: (w + 1) / 2
        ),
        "You add the identity matrix once, at the end. Every layer has its own.": lambda w: (
            (_rollout(w, residual=lambda w, eye: w) + np.eye(w.shape[-1])) / 2
        ),
        "You add up the heads. They should be averaged.": partial(
            _rollout, heads=np.sum
        ),
        "You average the layers, and multiply the heads. Axis 0 holds the layers.": lambda w: (
            _rollout(w.swapaxes(0, 1))
        ),
        "You average the heads last. Average them in each layer, before the product.": lambda w: (
            _rollout(w, heads=lambda w, axis: w).mean(axis=0)
        ),
        "The first layer is multiplied in twice.": lambda w: _rollout(
            np.concatenate([w[:1], w])
        ),
    },
)


def _centres(old: int, new: int) -> Array:
    """Return where each new patch lies among the old ones."""
    return (np.arange(new) + 0.5) * old / new - 0.5


def _stretch(old: int, new: int, places: Callable[[int, int], Array]) -> Array:
    """Return the matrix (old, new) of a linear interpolation."""
    return np.array(
        [np.interp(places(old, new), range(old), row) for row in np.eye(old)]
    )


def _resized(
    table: Array,
    old: Shape,
    new: Shape,
    places: Callable[[int, int], Array] = _centres,
    moved_in: bool = True,
    moved_out: bool = True,
) -> Array:
    """Resize the table. The flags say if the features' axis is moved, or only reshaped."""
    grid = (table[1:].T if moved_in else table[1:]).reshape(-1, *old)
    down, across = (_stretch(*sizes, places) for sizes in zip(old, new, strict=True))
    grid = down.T @ grid @ across
    rows = grid.reshape(len(grid), -1).T if moved_out else grid.reshape(-1, len(grid))
    return np.concatenate([table[:1], rows])


resize_positions = Task(
    name="resize_positions",
    points=3,
    torch=True,
    cases=lambda rng: [
        {"table": draw(rng, (1 + old[0] * old[1], width)), "old": old, "new": new}
        for old, new, width in (
            ((1, 2), (1, 4), 1),
            ((2, 2), (3, 3), 2),
            ((2, 3), (5, 4), 7),
            ((4, 5), (3, 2), 6),
        )
    ],
    oracle=_resized,
    misconceptions={
        "You copy the nearest old position, "
        "which is the default mode. It should be bilinear.": partial(
            _resized, places=lambda old, new: np.arange(new) * old // new
        ),
        "Leave align_corners as it is. The corner patches' centres do not stay in place.": partial(
            _resized, places=lambda old, new: np.linspace(0, old - 1, new)
        ),
        "A reshape does not move the features' axis to the front, "
        "nor back. It mixes features with positions.": partial(
            _resized, moved_in=False, moved_out=False
        ),
        "Before the interpolation, you reshape where the features' axis must be moved.": partial(
            _resized, moved_in=False
        ),
        "After the interpolation, "
        "you reshape where the features' axis must be moved back.": partial(
            _resized, moved_out=False
        ),
        "You resize the patches as one long row. They form a grid.": lambda table, old, new: (
            _resized(table, (1, old[0] * old[1]), (1, new[0] * new[1]))
        ),
        "Rows and columns have changed places in the old grid.": lambda table, old, new: (
            _resized(table, old[::-1], new)
        ),
        "Rows and columns have changed places in the new grid.": lambda table, old, new: (
            _resized(table, old, new[::-1])
        ),
        "Rows and columns have changed places in both grids.": lambda table, old, new: (
            _resized(table, old[::-1], new[::-1])
        ),
        "The class token's row is missing from the result.": lambda *given: _resized(
            *given
        )[1:],
        "The class token's row should come first.": lambda *given: np.roll(
            _resized(*given), -1, axis=0
        ),
    },
)


CHAPTER = Chapter(
    number=12,
    version=2,
    tasks=[
        cut_patches,
        parameter_change,
        merge_patches,
        attention_rollout,
        resize_positions,
    ],
)
