"""Translation before the Transformer: two LSTMs, with or without attention (chapter 11)."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from minitransformer.pytorch.attention import softmax
from minitransformer.pytorch.cross_attention import Source
from minitransformer.pytorch.embeddings import Embedding
from minitransformer.pytorch.layout import make_layout
from minitransformer.pytorch.mlp import sigmoid
from minitransformer.pytorch.models import Output, TensorLike


class LSTM(nn.Module):
    """Takes one step of a long short-term memory (Hochreiter and Schmidhuber, 1997)."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(inputs + width, 4 * width)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([x, hidden], dim=-1)
        i, f, g, o = self.gates(both).chunk(4, dim=-1)
        input_gate, output_gate = sigmoid(i), sigmoid(o)
        forget_gate = sigmoid(f + 1)  # with the 1, a new cell tends to keep its state
        candidate = torch.tanh(g)
        cell = forget_gate * cell + input_gate * candidate
        return output_gate * torch.tanh(cell), cell


class AdditiveAttention(nn.Module):
    """Scores each key against the query with a small MLP (Bahdanau et al., 2015)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(
        self,
        hidden: Float[Tensor, "batch width"],
        keys: Float[Tensor, "batch time width"],
        mask: Bool[Tensor, "batch time"],
    ) -> Float[Tensor, "batch time"]:
        """Return the weights. The caller makes the keys, once for all steps."""
        scores = self.score(torch.tanh(self.query(hidden)[:, None] + keys))[..., 0]
        return softmax(torch.where(mask, scores, -torch.inf))


class RecurrentTranslator(nn.Module):
    """Translates as an EncoderDecoder does. One table serves both languages and the logits."""

    def __init__(self, vocab_size: int, width: int, attention: bool) -> None:
        super().__init__()
        self.tokens, self.scale = Embedding(vocab_size, width), width**0.5
        self.encoder = LSTM(width, width)
        self.decoder = LSTM(2 * width, width)
        self.attention = AdditiveAttention(width) if attention else None
        self.output = nn.Linear(2 * width, width)

    def encode(self, ids: TensorLike, mask: TensorLike) -> Source:
        """Read from the last word to the first, which the decoder will need soonest."""
        device = self.tokens.weight.device
        x = self.tokens(torch.as_tensor(ids, device=device)) * self.scale
        mask = torch.as_tensor(mask, device=device)
        hidden = cell = torch.zeros_like(x[:, 0])
        states = []
        for time, word in reversed(list(enumerate(x.unbind(dim=1)))):
            hidden, cell = self.encoder(word, hidden, cell)
            real = mask[:, time, None]  # padding, on the right, leaves the state empty
            hidden, cell = hidden * real, cell * real
            states.append(hidden)
        return Source(torch.stack(states[::-1], dim=1), make_layout(mask))

    def decode(self, source: Source, ids: TensorLike) -> Output:
        x = self.tokens(torch.as_tensor(ids, device=source.hidden.device)) * self.scale
        real = source.layout.documents > 0
        hidden = context = source.hidden[:, 0]  # the encoder's final state
        cell, states = torch.zeros_like(hidden), []
        keys = self.attention.key(source.hidden) if self.attention else source.hidden
        for word in x.unbind(dim=1):
            both = torch.cat([word, context], dim=-1)
            hidden, cell = self.decoder(both, hidden, cell)
            if self.attention:
                weights = self.attention(hidden, keys, real)
                context = (weights[:, None] @ source.hidden)[:, 0]
            states.append(torch.cat([hidden, context], dim=-1))
        final = self.output(torch.stack(states, dim=1))
        return Output(final, final @ self.tokens.weight.T)
