"""Loading a model into int8 block by block, so that it is never whole in float32."""

from numpy import ndarray as Array

from minitransformer.checkpoints.hub import Model
from minitransformer.checkpoints.reader import read_in_parts
from minitransformer.common.validation.names import checked_parts
from minitransformer.reference.families import AnyModel, build
from minitransformer.reference.hooks import named_layers
from minitransformer.reference.modules import named_members
from minitransformer.reference.quantisation import int8_layers
from minitransformer.reference.weights import parameters


def load_int8(model: Model) -> AnyModel:
    """Give what quantise(load(model)) gives, with a lower peak of memory than `load`."""
    config, parts = read_in_parts(model)
    built = build(config)  # its zeros take no memory, since nothing touches them
    for weights in checked_parts(parameters(built), parts):
        _put(built, weights)
    return built


def _put(model: AnyModel, weights: dict[str, Array]) -> None:
    places = {name: (holder, key) for name, holder, key in named_members(model)}
    for name, weight in weights.items():
        holder, key = places[name]
        holder[key] = weight
    layers = named_layers(model).items()
    filled = {n: e for n, e in layers if f"{n}.weight" in weights or n == "readout"}
    for name, layer in int8_layers(filled).items():
        holder, key = places[name]
        holder[key] = layer
