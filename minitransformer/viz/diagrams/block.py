"""Diagrams of the block's other parts (chapters 04 to 07), a Llama (08) and patching (19)."""

from minitransformer.viz.picture import Picture, finish
from minitransformer.viz.sketch import Sketch
from minitransformer.viz.style import GREY, KEY, LESS, QUERY, VALUE, WEIGHT


def _positions() -> Picture:
    s = Sketch(2.35)
    s.arrow((1.1, 1.2), (1.9, 1.2))
    s.box(0.6, 1.2, "token\nembeddings", size=(1.1, 0.55))
    for y, name, colour in ((0.7, "Q", QUERY), (1.2, "K", KEY), (1.7, "V", VALUE)):
        s.arrow((1.9, 1.2), (1.9, y), (2.3, y))
        s.box(2.55, y, name, colour, (0.5, 0.34))
    s.arrow((2.8, 0.7), (4.3, 0.7), colour=QUERY)
    s.arrow((2.8, 1.2), (4.3, 1.2), colour=KEY)
    s.box(4.7, 0.95, "scores", size=(0.8, 0.84))
    s.arrow((5.1, 0.95), (6.1, 0.95))
    s.box(6.55, 0.95, "softmax", WEIGHT, (0.9, 0.42))
    s.arrow((7.0, 0.95), (7.4, 0.95), (7.4, 1.45), colour=WEIGHT)
    s.arrow((2.8, 1.7), (6.9, 1.7), colour=VALUE)
    s.box(7.4, 1.7, "weighted\naverage", size=(1.0, 0.5))
    for x, y, size, name, schemes in (
        (1.52, 1.2, (0.5, 0.34), "add", "once, at the start:\nsinusoidal, learned"),
        (3.5, 0.95, (0.85, 0.84), "rotate_qk", "in every block:\nRoPE"),
        (5.57, 0.95, (0.5, 0.34), "bias", "in every block:\nrelative, buckets, ALiBi"),
    ):
        s.box(x, y, name, LESS, size)
        s.note(x - 0.3 * (name == "add"), 0.22, schemes)
    s.note(4.8, 1.95, "the values are never rotated or biased")
    return finish(
        s.figure,
        "A position can enter in three places",
        "A vector is added to the embeddings, or queries and keys are rotated, or a bias "
        "is added to the scores.",
    )


def _placement() -> Picture:
    s = Sketch(1.95)
    for left, placement, formula in (
        (0.1, "post", "post-norm:  norm(x + layer(x))"),
        (4.2, "pre", "pre-norm:  x + layer(norm(x))"),
    ):
        s.text(left + 1.8, 0.15, formula)
        s.text(left + 0.1, 0.65, "x")
        s.arrow((left + 0.25, 0.65), (left + 3.6, 0.65))
        s.branch(left + 0.6, 0.65, 2.6, "attention\nor MLP", WEIGHT, "norm", placement)
    s.note(1.9, 1.82, "the norm stands on the residual stream")
    s.note(6.0, 1.82, "the residual stream is only ever added to")
    return finish(
        s.figure,
        "Two places for the norm",
        "In post-norm the norm follows the sum. In pre-norm it stands on the side branch.",
    )


def _gated() -> Picture:
    s = Sketch(2.0)
    s.box(0.35, 0.95, "x", size=(0.5, 0.42))
    for y, name in ((0.45, "gate"), (1.45, "up")):
        s.arrow((0.6, 0.95), (0.9, 0.95), (0.9, y), (1.25, y))
        s.box(1.8, y, f"linear: {name}", LESS, (1.1, 0.42))
    s.arrow((2.35, 0.45), (2.8, 0.45))
    s.box(3.3, 0.45, "activation")
    s.arrow((3.8, 0.45), (4.7, 0.45), (4.7, 0.78))
    s.arrow((2.35, 1.45), (4.7, 1.45), (4.7, 1.12))
    s.note(4.3, 0.28, "how much")
    s.note(3.6, 1.62, "of what")
    s.box(4.7, 0.95, "×", size=(0.34, 0.34))
    s.arrow((4.87, 0.95), (5.5, 0.95))
    s.box(6.1, 0.95, "linear: down", LESS, (1.2, 0.42))
    s.arrow((6.7, 0.95), (7.15, 0.95))
    s.text(7.5, 0.95, "output")
    s.note(0.35, 1.35, "one\ntoken")
    return finish(
        s.figure,
        "A gated MLP multiplies two projections of the same token",
        "x goes through a gate layer with an activation, and through an up layer. Their "
        "product, feature by feature, goes through a down layer.",
    )


def _experts() -> Picture:
    s = Sketch(2.75)
    s.box(0.55, 1.35, "one\ntoken", size=(0.8, 0.55))
    s.arrow((0.55, 1.07), (0.55, 0.27), (1.2, 0.27))
    s.box(1.7, 0.27, "router", WEIGHT)
    s.note(3.7, 0.12, "scores all four, and keeps the best two")
    s.arrow((2.2, 0.27), (5.2, 0.27), (5.2, 0.62), colour=WEIGHT)
    s.arrow(
        (5.2, 0.27), (5.95, 0.27), (5.95, 1.4), (5.2, 1.4), (5.2, 1.72), colour=WEIGHT
    )
    for index in range(4):
        y, chosen = 0.8 + 0.55 * index, index in (0, 2)
        s.box(3.3, y, f"expert {index}", LESS if chosen else "#cccccc", (1.1, 0.4))
        if chosen:
            s.arrow((0.95, 1.35), (2.1, 1.35), (2.1, y), (2.75, y))
            s.arrow((3.85, y), (4.75, y))
            s.box(5.2, y, f"× gate {index}", WEIGHT, (0.9, 0.36))
            s.arrow((5.65, y), (6.5, y), (6.5, 1.35 + 0.17 * (index - 1)))
        else:
            s.text(3.95, y, "not run", GREY, ha="left", size=8.5)
    s.box(6.5, 1.35, "+", size=(0.34, 0.34))
    s.arrow((6.67, 1.35), (7.15, 1.35))
    s.text(7.5, 1.35, "output")
    return finish(
        s.figure,
        "A router sends each token to a few of the experts",
        "A token goes to two of four experts. Their outputs are multiplied by their "
        "gates and added.",
    )


def _llama() -> Picture:
    s = Sketch(4.3)

    def row(y: float, colour: str, steps: dict[str, str]) -> float:
        """Draw steps from left to right, each above its result's shape. Return the end."""
        for index, (name, shape) in enumerate(steps.items()):
            x = 1.55 + 1.2 * index
            s.box(x, y, name, colour, (0.96, 0.46), font=9)
            s.note(x, y + 0.29, shape, va="top")
            if index:
                s.arrow((x - 0.72, y), (x - 0.48, y))
        return x + 0.48

    stream, width = 0.7, "(n, 576)"
    s.text(stream, 0.2, "token ids, (n,)")
    s.arrow((stream, 0.3), (stream, 0.45))
    s.box(stream, 0.62, "embeddings", size=(1.0, 0.32), font=9)
    s.note(1.3, 0.62, width, ha="left")
    attention = {
        "RMSNorm": width,
        "q, k, v,\nand RoPE": "q: (9, n, 64)\nk, v: (3, n, 64)",
        "attention\nweights": "(9, n, n)",
        "weights @ v": "(9, n, 64)",
        "merge heads,\no_proj": width,
    }
    mlp = {
        "RMSNorm": width,
        "gate_proj,\nup_proj": "each (n, 1536)",
        "SiLU(gate)\n× up": "(n, 1536)",
        "down_proj": width,
    }
    for y, colour, steps in ((1.2, WEIGHT, attention), (2.45, LESS, mlp)):
        end, low = row(y, colour, steps), y + 0.75
        s.arrow((stream, y), (1.07, y))
        s.arrow((end, y), (end + 0.2, y), (end + 0.2, low), (stream + 0.13, low))
        s.box(stream, low, "+", size=(0.26, 0.26))
    s.axes.plot([7.2, 7.3, 7.3, 7.2], [0.95, 0.95, 3.35, 3.35], color=GREY, lw=1.2)
    s.text(7.65, 2.15, "one\nblock\nof 30")
    s.text(0.4, 2.15, f"residual stream, {width}", rotation=90)
    s.arrow((stream, 0.78), (stream, 3.75), (1.07, 3.75))
    last = {"RMSNorm": width, "LM head": "logits: (n, 49152)"}
    row(3.75, GREY, last)
    return finish(
        s.figure,
        "SmolLM2 on a text of n tokens: every block keeps the shape (n, 576)",
        "Embeddings enter the residual stream. Each of 30 blocks adds attention and an MLP "
        "to it. A norm and the LM head give 49,152 logits for each token.",
    )


def _patching() -> Picture:
    s = Sketch(2.9)
    for y, name, word, colours, answer in (
        (0.35, "clean run", "overloaded", [WEIGHT] * 4, "server"),
        (1.45, "patched run", "malformed", [LESS, WEIGHT, GREY, GREY], "?"),
        (2.4, "corrupted run", "malformed", [LESS] * 4, "request"),
    ):
        s.text(0, y, name, ha="left", weight="bold")
        s.text(1.85, y, f'"{word}"')
        s.arrow((2.4, y), (7.2, y))
        s.text(7.3, y, answer, ha="left")
        for layer, colour in enumerate(colours):
            s.box(3.1 + 1.1 * layer, y, f"layer {layer}", colour, (0.8, 0.42))
    s.arrow((4.2, 0.56), (4.2, 1.24), colour=WEIGHT)
    s.text(4.3, 0.85, "copy one output", WEIGHT, ha="left")
    s.note(5.85, 1.83, "computed again")
    return finish(
        s.figure,
        "Patching copies one activation from one run into another",
        "Three runs of four layers. The patched run gets one output of the clean run.",
    )


DIAGRAMS = {
    "positions": _positions,
    "placement": _placement,
    "gated": _gated,
    "experts": _experts,
    "llama": _llama,
    "patching": _patching,
}
