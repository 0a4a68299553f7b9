"""Only exercise files of version 1 hold these tasks of chapter 00."""

import numpy as np
from numpy import ndarray as Array

from minitransformer.grading.task import Task
from minitransformer.grading.tasks.ch00_warmup import (
    _two_lists,
    centre_rows,
    mean_squared_error,
    product_shape,
)
from minitransformer.grading.tasks.common import drawn

all_dot_products = Task(
    name="all_dot_products",
    points=2,
    cases=_two_lists,
    oracle=lambda a, b: np.einsum("bid,bjd->bij", a, b),
    misconceptions={
        "Your table is transposed: its rows should follow a, and its columns b.": (
            lambda a, b: b @ a.mT
        ),
        "You reshaped b where it needed transposing. The shape fits, but reshape keeps "
        "the numbers in their order, so the columns are no longer b's vectors.": (
            lambda a, b: a @ b.reshape(len(b), b.shape[2], b.shape[1])
        ),
        "You paired vector i of a with vector i of b alone. Every pair is wanted.": (
            lambda a, b: (a * b).sum(axis=-1)
        ),
    },
)


def _layer(x: Array, weight: Array, bias: Array | int = 0) -> Array:
    return x @ weight.T + bias


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


two_layer_mlp = Task(
    name="two_layer_mlp",
    points=3,
    torch=True,
    cases=drawn(
        *(
            {
                "x": (*rows, i),
                "w_up": (h, i),
                "b_up": (h,),
                "w_down": (o, h),
                "b_down": (o,),
            }
            for rows, i, h, o in (((2,), 3, 4, 1), ((5,), 3, 3, 3), ((2, 5), 3, 7, 4))
        )
    ),
    oracle=lambda x, w1, b1, w2, b2: _layer(_relu(_layer(x, w1, b1)), w2, b2),
    misconceptions={
        "Your layers have no nonlinearity between them, so they are one linear map.": (
            lambda x, w1, b1, w2, b2: _layer(_layer(x, w1, b1), w2, b2)
        ),
        "Your output is never negative: there is a ReLU after the last layer too.": (
            lambda x, w1, b1, w2, b2: _relu(_layer(_relu(_layer(x, w1, b1)), w2, b2))
        ),
        "The first bias is added after the ReLU. It belongs to the layer before it.": (
            lambda x, w1, b1, w2, b2: _layer(_relu(_layer(x, w1)) + b1, w2, b2)
        ),
        "The weights are stored as (outputs, inputs), and you use them as (inputs, "
        "outputs).": lambda x, w1, b1, w2, b2: _relu(x @ w1 + b1) @ w2 + b2,
    },
)


EARLIER = {
    1: [centre_rows, product_shape, all_dot_products, mean_squared_error, two_layer_mlp]
}
