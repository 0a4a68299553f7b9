"""Answer the requests that the page sends to its worker."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from minitransformer.errors import InputError
from minitransformer.reference.hooks import named_layers
from minitransformer.reference.linear import Linear
from minitransformer.viz.explorer.scene import scene_from_ids
from tools.site.live.inside.weights import unpack_model
from tools.site.live.inside.wordpiece import WordPiece


class Matrix(np.ndarray):
    """Multiplies by einsum, which is 1.6 times as fast as @ in Pyodide, with no BLAS."""

    def __rmatmul__(self, x: Any) -> Any:
        return np.einsum("...i,io->...o", x, np.asarray(self))


def start(name: str, packed: Any, stored: Any) -> Callable[[str], dict[str, Any]]:
    """Load a model and a tokenizer from ArrayBuffers, and return what answers requests."""
    model = unpack_model(packed.to_bytes())
    for layer in named_layers(model).values():
        if isinstance(layer, Linear):
            layer.weight = layer.weight.view(Matrix)
    tokenizer = WordPiece(json.loads(stored.to_bytes()))

    def answer(message: str) -> dict[str, Any]:
        request = json.loads(message)
        texts = filter(None, (request["text"], request["compare"]))
        sentences = [tokenizer.encode(text) for text in texts]
        try:
            return {"scene": scene_from_ids(model, name, sentences, request)}
        except InputError as error:
            return {"error": str(error)}

    return answer
