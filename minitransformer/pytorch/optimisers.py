"""From gradients to better weights (chapter 10). Weights are changed in place."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from jaxtyping import Float
from torch import Tensor

Named = Mapping[str, Tensor]


def clip_gradients(gradients: Named, max_norm: float) -> dict[str, Tensor]:
    """Scale the gradients, taken as one long vector, to at most this norm."""
    norm = torch.stack([each.norm() for each in gradients.values()]).norm()
    scale = max_norm / norm.clamp(min=max_norm)
    return {name: each * scale for name, each in gradients.items()}


class AdamW:
    """Runs Adam, and decays the matrices apart from it (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        weights: Named,
        lr: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> None:
        self.weights, self.lr, self.weight_decay, self.betas = (
            weights,
            lr,
            weight_decay,
            betas,
        )
        self.steps = 0
        self.first_moments = {name: torch.zeros_like(w) for name, w in weights.items()}
        self.second_moments = {name: torch.zeros_like(w) for name, w in weights.items()}

    @torch.no_grad()
    def step(self, gradients: Named, lr_scale: float = 1.0) -> None:
        """Take a step at `lr_scale` times the peak learning rate."""
        self.steps += 1
        lr, (beta1, beta2) = self.lr * lr_scale, self.betas
        for name, weight in self.weights.items():
            g, m, v = (
                gradients[name],
                self.first_moments[name],
                self.second_moments[name],
            )
            m.lerp_(g, 1 - beta1)  # go that part of the way
            v.lerp_(g.square(), 1 - beta2)
            # Bias correction: both moments began at 0, and are too small by a known factor.
            rms = (v / (1 - beta2**self.steps)).sqrt_().add_(1e-8)
            if self.weight_decay and weight.ndim > 1:
                weight *= 1 - lr * self.weight_decay
            weight.addcdiv_(m, rms, value=-lr / (1 - beta1**self.steps))


def orthogonalise(
    x: Float[Tensor, "*stack rows columns"],
) -> Float[Tensor, "*stack rows columns"]:
    """Bring each singular value near 1 by Newton–Schulz, and keep the singular vectors."""
    if x.shape[-2] > x.shape[-1]:  # the same result, from smaller matrices
        return orthogonalise(x.mT).mT
    shape, x = x.shape, x.reshape(-1, *x.shape[-2:])
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):  # baddbmm(a, b, c) is beta * a + alpha * b @ c
        gram = x.bmm(x.mT)
        mix = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, mix, x, beta=3.4445)
    return x.reshape(shape)


class Muon:
    """Moves each matrix along its orthogonalised momentum (Jordan et al., 2024)."""

    def __init__(
        self, weights: Named, lr: float, weight_decay: float = 0.0, beta: float = 0.9
    ) -> None:
        self.weights, self.lr, self.weight_decay, self.beta = (
            weights,
            lr,
            weight_decay,
            beta,
        )
        self.first_moments = {name: torch.zeros_like(w) for name, w in weights.items()}

    @torch.no_grad()
    def step(self, gradients: Named, lr_scale: float = 1.0) -> None:
        """Take a step at `lr_scale` times the peak learning rate."""
        lr = self.lr * lr_scale
        # Matrices of one shape are orthogonalised together, which is faster.
        by_shape: dict[torch.Size, dict[str, Tensor]] = defaultdict(dict)
        for name, weight in self.weights.items():
            g, m = gradients[name], self.first_moments[name]
            m.lerp_(g, 1 - self.beta)
            by_shape[weight.shape][name] = m.lerp(g, 1 - self.beta)  # Nesterov momentum
        for (rows, columns), updates in by_shape.items():
            aspect = math.sqrt(max(1, rows / columns))
            directions = orthogonalise(torch.stack([*updates.values()]))
            for name, direction in zip(updates, directions, strict=True):
                self.weights[name].mul_(1 - lr * self.weight_decay)
                self.weights[name].sub_(direction, alpha=lr * aspect)
