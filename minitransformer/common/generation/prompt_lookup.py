"""Prompt lookup: draft tokens that are copied from earlier in the text."""

import numpy as np


def prompt_lookup(ids: list[int], count: int) -> list[int]:
    """Return what followed the last three tokens, or else two, earlier in the text."""
    for size in 3, 2:
        if len(ids) > size:
            runs = np.lib.stride_tricks.sliding_window_view(ids[:-1], size)
            if (found := np.flatnonzero((runs == ids[-size:]).all(axis=1))).size:
                return ids[found[-1] + size :][:count]
    return []
