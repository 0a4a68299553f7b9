"""Learning from rewards: the losses of DPO and GRPO (chapter 21)."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Shaped
from torch import Tensor

from minitransformer.common.validation.rewards import (
    check_groups,
    check_pairs,
    check_replies,
)
from minitransformer.pytorch.precision import at_least_float32


def dpo_loss(
    chosen: Float[Tensor, " pairs"],
    rejected: Float[Tensor, " pairs"],
    ref_chosen: Float[Tensor, " pairs"],
    ref_rejected: Float[Tensor, " pairs"],
    beta: float = 0.1,
) -> Float[Tensor, ""]:
    """Compare the log-probabilities of whole replies (Rafailov et al., 2023)."""
    check_pairs(beta, chosen, rejected, ref_chosen, ref_rejected)
    chosen_reward = beta * (at_least_float32(chosen) - ref_chosen.detach())
    rejected_reward = beta * (at_least_float32(rejected) - ref_rejected.detach())
    margin = chosen_reward - rejected_reward
    return -F.logsigmoid(margin).mean()


def group_advantages(
    rewards: Shaped[Tensor, "*prompts group"],
) -> Float[Tensor, "*prompts group"]:
    """Measure how much better each reply is than the others to its prompt."""
    check_groups(rewards)
    rewards = at_least_float32(1.0 * rewards)  # they may be True and False
    rewards = rewards - rewards[..., :1]  # equal rewards become exactly 0
    mean = rewards.mean(dim=-1, keepdim=True)
    std = rewards.std(dim=-1, keepdim=True)
    return (rewards - mean) / (std + 1e-4)


def grpo_loss(
    logps: Float[Tensor, "replies time"],
    old_logps: Float[Tensor, "replies time"],
    ref_logps: Float[Tensor, "replies time"],
    advantages: Float[Tensor, " replies"],
    mask: Bool[Tensor, "replies time"],
    beta: float = 0.04,
    epsilon: float = 0.2,
) -> Float[Tensor, ""]:
    """Score the tokens of the replies, which `mask` marks (Shao et al., 2024)."""
    check_replies(beta, epsilon, advantages, logps, old_logps, ref_logps, mask)
    logps, advantages = at_least_float32(logps), advantages.detach()[:, None]
    ratio = torch.exp(torch.where(mask, logps - old_logps.detach(), 0))
    clipped = ratio.clamp(1 - epsilon, 1 + epsilon)
    objective = torch.minimum(ratio * advantages, clipped * advantages)
    if beta:
        log_ratio = torch.where(mask, ref_logps.detach() - logps, 0)
        objective = objective - beta * (torch.exp(log_ratio) - log_ratio - 1)
    lengths = mask.sum(dim=-1).clamp(min=1)
    return -((objective * mask).sum(dim=-1) / lengths).mean()
