"""Learning from rewards: the losses of DPO and GRPO (chapter 21)."""

import numpy as np
from jaxtyping import Bool, Float, Shaped
from numpy import ndarray as Array

from minitransformer.common.validation.rewards import (
    check_groups,
    check_pairs,
    check_replies,
)
from minitransformer.reference.precision import at_least_float32


def dpo_loss(
    chosen: Float[Array, " pairs"],
    rejected: Float[Array, " pairs"],
    ref_chosen: Float[Array, " pairs"],
    ref_rejected: Float[Array, " pairs"],
    beta: float = 0.1,
) -> np.floating:
    """Compare the log-probabilities of whole replies (Rafailov et al., 2023)."""
    check_pairs(beta, chosen, rejected, ref_chosen, ref_rejected)
    chosen_reward = beta * (at_least_float32(chosen) - ref_chosen)
    rejected_reward = beta * (at_least_float32(rejected) - ref_rejected)
    margin = chosen_reward - rejected_reward
    return np.logaddexp(0, -margin).mean()  # -log sigmoid(margin)


def group_advantages(
    rewards: Shaped[Array, "*prompts group"],
) -> Float[Array, "*prompts group"]:
    """Measure how much better each reply is than the others to its prompt."""
    check_groups(rewards)
    rewards = at_least_float32(1.0 * rewards)  # they may be True and False
    rewards = rewards - rewards[..., :1]  # equal rewards become exactly 0
    mean = rewards.mean(axis=-1, keepdims=True)
    std = rewards.std(axis=-1, keepdims=True, ddof=1)
    return (rewards - mean) / (std + 1e-4)


def grpo_loss(
    logps: Float[Array, "replies time"],
    old_logps: Float[Array, "replies time"],
    ref_logps: Float[Array, "replies time"],
    advantages: Float[Array, " replies"],
    mask: Bool[Array, "replies time"],
    beta: float = 0.04,
    epsilon: float = 0.2,
) -> np.floating:
    """Score the tokens of the replies, which `mask` marks (Shao et al., 2024)."""
    check_replies(beta, epsilon, advantages, logps, old_logps, ref_logps, mask)
    logps, advantages = at_least_float32(logps), advantages[:, None]
    ratio = np.exp(np.where(mask, logps - old_logps, 0))
    clipped = ratio.clip(1 - epsilon, 1 + epsilon)
    objective = np.minimum(ratio * advantages, clipped * advantages)
    if beta:
        log_ratio = np.where(mask, ref_logps - logps, 0)
        objective = objective - beta * (np.exp(log_ratio) - log_ratio - 1)
    lengths = mask.sum(axis=-1, dtype=logps.dtype).clip(min=1)
    return -((objective * mask).sum(axis=-1) / lengths).mean()
