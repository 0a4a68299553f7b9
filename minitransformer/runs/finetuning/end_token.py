"""Training the embedding of the token that ends a reply.

A base model may come with a template whose end token pretraining never saw. Its row in
the LM head is then almost that of every other unused token. Adapters in the blocks
cannot make the model prefer it, so the model would never stop.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from minitransformer.pytorch.models import Decoder


@contextmanager
def training_row(model: Decoder, token: int) -> Iterator[None]:
    """Make one token's embedding trainable inside a `with` block, and then merge it in.

    Hooks add it, since the gradient of the whole table would be as large as the table.
    """
    assert model.readout
    table = model.readout.table or model.tokens
    model.end_row = change = nn.Parameter(torch.zeros_like(table.weight[token]))
    index = torch.tensor([token], device=change.device)

    def add_to_logit(_: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        return logits.index_add(-1, index, (inputs[0] @ change[:, None]).to(logits))

    def add_to_embedding(_: nn.Module, inputs: tuple[Tensor], x: Tensor) -> Tensor:
        return x + (inputs[0] == token)[..., None] * change

    with ExitStack() as hooks:
        hooks.enter_context(model.readout.register_forward_hook(add_to_logit))
        if table is model.tokens:
            hooks.enter_context(table.register_forward_hook(add_to_embedding))
        yield
    table.weight.data[token] += change.data
    del model.end_row
