"""Input checks for DPO's and GRPO's losses, in both twins.

Broadcasting would pair one reply's numbers with another's, and raise nothing.
"""

import math
from typing import Any

from minitransformer.errors import InputError


def check_pairs(beta: float, *logps: Any) -> None:
    shapes = [tuple(each.shape) for each in logps]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1 or 0 in shapes[0]:
        raise InputError(
            "DPO needs four rows of one length, with a log-probability for each whole "
            f"reply: the shapes are {shapes}."
        )
    if not 0 < beta < math.inf:
        raise InputError(f"beta must be a number above 0, not {beta!r}.")


def check_groups(rewards: Any) -> None:
    if rewards.ndim == 0 or rewards.shape[-1] < 2:
        raise InputError(
            "The last axis of rewards is a group, which needs two replies or more: "
            f"the shape is {tuple(rewards.shape)}."
        )


def check_replies(
    beta: float, epsilon: float, advantages: Any, *per_token: Any
) -> None:
    shapes = [tuple(each.shape) for each in per_token]
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or 0 in shapes[0]:
        raise InputError(
            "The log-probabilities and the mask must all be (replies, time), and not "
            f"empty: the shapes are {shapes}."
        )
    if tuple(advantages.shape) != shapes[0][:1]:
        raise InputError(
            f"advantages must be one row, with a number for each of the {shapes[0][0]} "
            f"replies: the shape is {tuple(advantages.shape)}."
        )
    if not (0 <= beta < math.inf and epsilon >= 0):
        raise InputError(f"beta and epsilon must be from 0 up: {beta!r}, {epsilon!r}.")
