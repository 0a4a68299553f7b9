"""Print the explorer as tables in a terminal."""

import numpy as np
from rich.console import Console
from rich.table import Table

from minitransformer.viz.explorer.difference import (
    MEASURE,
    align,
    head_distances,
    ranking,
)
from minitransformer.viz.explorer.focus import Focus
from minitransformer.viz.explorer.record import Reading

RANKED = 8
ACROSS = 12  # heads in a line of 80 characters


def print_tables(readings: list[Reading], focus: Focus, hide_special: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    partner = align(readings[0], readings[-1])[focus.query]
    for reading, query in zip(readings, (focus.query, partner), strict=False):
        if query < 0:
            console.print("The chosen token has no partner in the second sentence.")
            continue
        console.print(f'What "{reading.labels[query]}" attends to in {reading.model}:')
        console.print(_keys(reading, query, focus, hide_special))
        if hide_special:
            console.print(
                "Special tokens are hidden, so the weights sum to less than 1."
            )
    if len(readings) > 1:
        _print_unpaired(console, *readings)
        _print_difference(console, readings[0], readings[1], focus.compared)


def _keys(reading: Reading, query: int, focus: Focus, hide_special: bool) -> Table:
    """List each key's weight in the open head, over all heads, and at its strongest."""
    opened = f"layer {reading.layers[focus.layer]}, head {focus.head}"
    table = Table("key", opened, "mean of all heads", "strongest head", box=None)
    for key in reading.shown(reading.keys, hide_special):
        if reading.mask[query, key]:
            weights = reading.weights[:, :, query, key]
            layer, head = divmod(int(weights.argmax()), weights.shape[1])
            table.add_row(
                reading.labels[key],
                _bar(weights[focus.layer, focus.head]),
                f"{weights.mean():.2f}",
                f"{weights.max():.2f} (layer {reading.layers[layer]}, head {head})",
            )
    return table


def _bar(share: float) -> str:
    return f"{share:.2f} {'#' * round(14 * share)}"


def _print_unpaired(console: Console, first: Reading, second: Reading) -> None:
    partners = align(first, second)
    unpaired = {
        "first": [label for i, label in enumerate(first.labels) if partners[i] < 0],
        "second": [label for i, label in enumerate(second.labels) if i not in partners],
    }
    for name, labels in unpaired.items():
        if labels:
            console.print(f"Only in the {name} sentence: {', '.join(labels)}")


def _print_difference(
    console: Console, first: Reading, second: Reading, query: int | None
) -> None:
    distances = head_distances(first, second, query)
    if distances is None:
        console.print("Heads can be compared only on a query that has a partner.")
        return
    scope = "the mean over all queries" if query is None else f'"{first.labels[query]}"'
    console.print(f"\nHow far each head differs, for {scope}.")
    console.print(f"The {MEASURE} is the share of the attention that moves.")
    if not distances.any():
        console.print("It is 0 in every head: no query here sees a token that differs.")
        return
    for start in range(0, distances.shape[1], ACROSS):
        console.print(_grid(first.layers, distances, start))
    console.print("\nThe heads that differ most:")
    table = Table("head", MEASURE, box=None)
    for layer, head in ranking(distances)[:RANKED]:
        name = f"layer {first.layers[layer]}, head {head}"
        table.add_row(name, _bar(distances[layer, head]))
    console.print(table)


def _grid(layers: list[int], distances: np.ndarray, start: int) -> Table:
    heads = range(distances.shape[1])[start : start + ACROSS]
    table = Table("head", *map(str, heads), box=None, padding=(0, 0, 0, 1))
    for layer, row in zip(layers, distances, strict=True):
        table.add_row(f"layer {layer}", *(f"{row[head]:.2f}" for head in heads))
    return table
