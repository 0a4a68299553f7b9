"""From gradients to better weights (chapter 10). Weights are changed in place."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from numpy import ndarray as Array

Named = Mapping[str, Array]


def clip_gradients(gradients: Named, max_norm: float) -> dict[str, Array]:
    """Scale the gradients, taken as one long vector, to at most this norm."""
    norm = math.sqrt(sum(np.sum(each**2) for each in gradients.values()))
    scale = max_norm / max(norm, max_norm)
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
        self.first_moments = {name: np.zeros_like(w) for name, w in weights.items()}
        self.second_moments = {name: np.zeros_like(w) for name, w in weights.items()}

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
            m += (1 - beta1) * (g - m)
            v += (1 - beta2) * (g**2 - v)
            # Bias correction: both moments began at 0, and are too small by a known factor.
            rms = np.sqrt(v / (1 - beta2**self.steps)) + 1e-8
            if self.weight_decay and weight.ndim > 1:
                weight *= 1 - lr * self.weight_decay
            weight -= lr / (1 - beta1**self.steps) * m / rms


def orthogonalise(
    x: Float[Array, "*stack rows columns"],
) -> Float[Array, "*stack rows columns"]:
    """Bring each singular value near 1 by Newton–Schulz, and keep the singular vectors."""
    if x.shape[-2] > x.shape[-1]:  # the same result, from smaller matrices
        return orthogonalise(x.mT).mT
    x = x / (np.linalg.norm(x, axis=(-2, -1), keepdims=True) + 1e-7)
    for _ in range(5):
        # Each singular value s becomes 3.4445 s - 4.775 s^3 + 2.0315 s^5.
        gram = x @ x.mT
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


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
        self.first_moments = {name: np.zeros_like(w) for name, w in weights.items()}

    def step(self, gradients: Named, lr_scale: float = 1.0) -> None:
        """Take a step at `lr_scale` times the peak learning rate."""
        lr = self.lr * lr_scale
        for name, weight in self.weights.items():
            g, m = gradients[name], self.first_moments[name]
            m += (1 - self.beta) * (g - m)
            update = m + (1 - self.beta) * (g - m)  # Nesterov momentum
            aspect = math.sqrt(max(1, weight.shape[0] / weight.shape[1]))
            weight *= 1 - lr * self.weight_decay
            weight -= lr * aspect * orthogonalise(update)
