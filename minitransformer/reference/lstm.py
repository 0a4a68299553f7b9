"""Translation before the Transformer: two LSTMs, with or without attention (chapter 11)."""

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray as Array
from numpy.typing import ArrayLike

from minitransformer.reference.attention import softmax
from minitransformer.reference.cross_attention import Source
from minitransformer.reference.embeddings import Embedding
from minitransformer.reference.layout import make_layout
from minitransformer.reference.linear import Linear
from minitransformer.reference.mlp import sigmoid
from minitransformer.reference.models import Output


class LSTM:
    """Takes one step of a long short-term memory (Hochreiter and Schmidhuber, 1997)."""

    def __init__(self, inputs: int, width: int) -> None:
        self.gates = Linear(inputs + width, 4 * width)

    def __call__(self, x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        both = np.concatenate([x, hidden], axis=-1)
        i, f, g, o = np.split(self.gates(both), 4, axis=-1)
        input_gate, output_gate = sigmoid(i), sigmoid(o)
        forget_gate = sigmoid(f + 1)  # with the 1, a new cell tends to keep its state
        candidate = np.tanh(g)
        cell = forget_gate * cell + input_gate * candidate
        return output_gate * np.tanh(cell), cell


class AdditiveAttention:
    """Scores each key against the query with a small MLP (Bahdanau et al., 2015)."""

    def __init__(self, width: int) -> None:
        self.query = Linear(width, width, bias=False)
        self.key = Linear(width, width)
        self.score = Linear(width, 1, bias=False)

    def __call__(
        self,
        hidden: Float[Array, "batch width"],
        keys: Float[Array, "batch time width"],
        mask: Bool[Array, "batch time"],
    ) -> Float[Array, "batch time"]:
        """Return the weights. The caller makes the keys, once for all steps."""
        scores = self.score(np.tanh(self.query(hidden)[:, None] + keys))[..., 0]
        return softmax(np.where(mask, scores, -np.inf))


class RecurrentTranslator:
    """Translates as an EncoderDecoder does. One table serves both languages and the logits."""

    def __init__(self, vocab_size: int, width: int, attention: bool) -> None:
        self.tokens, self.scale = Embedding(vocab_size, width), width**0.5
        self.encoder = LSTM(width, width)
        self.decoder = LSTM(2 * width, width)
        self.attention = AdditiveAttention(width) if attention else None
        self.output = Linear(2 * width, width)

    def encode(self, ids: ArrayLike, mask: ArrayLike) -> Source:
        """Read from the last word to the first, which the decoder will need soonest."""
        x, mask = self.tokens(np.asarray(ids)) * self.scale, np.asarray(mask)
        hidden = cell = np.zeros_like(x[:, 0])
        states = []
        for time in reversed(range(x.shape[1])):
            hidden, cell = self.encoder(x[:, time], hidden, cell)
            real = mask[:, time, None]  # padding, on the right, leaves the state empty
            hidden, cell = hidden * real, cell * real
            states.append(hidden)
        return Source(np.stack(states[::-1], axis=1), make_layout(mask))

    def decode(self, source: Source, ids: ArrayLike) -> Output:
        x = self.tokens(np.asarray(ids)) * self.scale
        real = source.layout.documents > 0
        hidden = context = source.hidden[:, 0]  # the encoder's final state
        cell, states = np.zeros_like(hidden), []
        keys = self.attention.key(source.hidden) if self.attention else source.hidden
        for time in range(x.shape[1]):
            both = np.concatenate([x[:, time], context], axis=-1)
            hidden, cell = self.decoder(both, hidden, cell)
            if self.attention:
                weights = self.attention(hidden, keys, real)
                context = (weights[:, None] @ source.hidden)[:, 0]
            states.append(np.concatenate([hidden, context], axis=-1))
        final = self.output(np.stack(states, axis=1))
        return Output(final, final @ self.tokens.weight.T)
