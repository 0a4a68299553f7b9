"""The shape of a model. Both twins are built from the same `Config`."""

from dataclasses import dataclass

from minitransformer.config.checks import (
    require_choice,
    require_counts,
    require_positive,
    require_probability,
)
from minitransformer.errors import InputError

MIXERS = ("attention", "linear", "mamba2", "delta")
NORMS = ("layer", "rms")
PLACEMENTS = ("post", "pre")
POSITIONS = ("none", "sinusoidal", "learned", "rope", "relative", "buckets", "alibi")


@dataclass(frozen=True, kw_only=True)
class LatentConfig:
    """Make all heads' keys and values from one short vector, which alone is cached."""

    rank: int  # the size of that vector
    rope_size: int  # features that RoPE rotates, besides a head's own
    query_rank: int | None = None  # the queries can be made from a short vector too

    def __post_init__(self) -> None:
        require_counts(self, "rank", "rope_size")
        if self.query_rank is not None:
            require_counts(self, "query_rank")
        if self.rope_size % 2:
            raise InputError(f"rope rotates pairs, and {self.rope_size} is odd.")


@dataclass(frozen=True, kw_only=True)
class AttentionConfig:
    heads: int
    kv_heads: int  # fewer than `heads` makes query heads share keys and values
    head_size: int
    causal: bool = False
    window: int | None = None  # a query sees its own key and the window - 1 before it
    bias: bool = True  # in the four linear layers
    output_bias: bool = True  # False leaves it out of the last of them
    latent: LatentConfig | None = None
    convolution: int | None = None  # its kernel size, after Q, K and V; Primer has 3
    qk_norm: bool = False  # RMSNorm on each head's queries and keys, in self-attention
    qk_norm_eps: float = 1e-6
    dropout: float = 0.0  # of the attention weights, in training

    def __post_init__(self) -> None:
        require_counts(self, "heads", "kv_heads", "head_size")
        require_positive(self, "qk_norm_eps")
        require_probability(self, "dropout")
        if self.heads % self.kv_heads:
            raise InputError(
                f"{self.heads} query heads cannot share {self.kv_heads} KV heads evenly."
            )
        if self.latent and (self.bias or self.kv_heads != self.heads):
            raise InputError("Latent attention needs bias=False, and kv_heads=heads.")
        if self.convolution is not None:
            require_counts(self, "convolution", least=2)
        if self.latent and (self.convolution or self.qk_norm):
            raise InputError("Latent attention has no convolution, and no QK-norm.")
        if self.window is not None:
            require_counts(self, "window")
            if not self.causal:
                raise InputError("A window looks back only, so it needs causal=True.")


@dataclass(frozen=True, kw_only=True)
class LinearConfig:
    """Linear attention and state-space layers. Each head keeps key_size x value_size numbers."""

    heads: int
    key_heads: int  # fewer than `heads` makes heads share queries and keys
    key_size: int
    value_size: int
    convolution: int = 4  # its kernel size
    chunk: int = 64  # tokens mixed at once; it changes the speed, and not the result
    eps: float = 1e-5

    def __post_init__(self) -> None:
        require_counts(self, "heads", "key_heads", "key_size", "value_size", "chunk")
        require_counts(self, "convolution", least=2)
        require_positive(self, "eps")
        if self.heads % self.key_heads:
            raise InputError(
                f"{self.heads} heads cannot share {self.key_heads} key heads evenly."
            )

    @property
    def channels(self) -> int:
        """Return the features of a token's queries, keys and values together."""
        return 2 * self.key_heads * self.key_size + self.heads * self.value_size


@dataclass(frozen=True, kw_only=True)
class RopeScaling:
    """Slow RoPE's rotations by `factor`, to fit a longer text into the same angles.

    With `trained_length`, a pair that made over `high` turns in that many tokens is
    left alone, and only one that made under `low` is slowed in full.
    """

    factor: float
    trained_length: int | None = None
    low: float = 1.0
    high: float = 4.0

    def __post_init__(self) -> None:
        require_positive(self, "factor", "low", "high")
        if self.trained_length is not None:
            require_counts(self, "trained_length")
        if self.low >= self.high:
            raise InputError(f"low ({self.low}) must be below high ({self.high}).")


@dataclass(frozen=True, kw_only=True)
class PositionConfig:
    kind: str = "learned"  # one of POSITIONS; for pictures, none, learned or grid
    base: float = 10_000.0  # sinusoidal, rope: about how much slower the last pair is
    interleaved: bool = True  # rope: pair neighbouring features, or the two halves
    scaling: RopeScaling | None = None  # rope
    reach: int = 128  # relative, buckets: distances from here on are all alike
    buckets: int = 32

    def __post_init__(self) -> None:
        require_choice("position scheme", self.kind, (*POSITIONS, "grid"))
        require_positive(self, "base")
        require_counts(self, "reach")
        require_counts(self, "buckets", least=4)
        if self.scaling and self.kind != "rope":
            raise InputError(f"Only rope has rotations to scale, not {self.kind!r}.")


@dataclass(frozen=True, kw_only=True)
class MLPConfig:
    hidden: int
    activation: str = "gelu"  # a key of the twin's ACTIVATIONS
    gated: bool = False  # with sigmoid, gelu or silu this is GLU, GEGLU or SwiGLU
    bias: bool = True

    def __post_init__(self) -> None:
        require_counts(self, "hidden")


@dataclass(frozen=True, kw_only=True)
class ExpertsConfig:
    """Replace each MLP by `count` of them, of which a token visits `top_k`."""

    count: int
    top_k: int = 2
    # Make a token's gates sum to 1. By default they do unless top_k is 1 (Switch
    # routing), where a constant gate of 1 would leave the router without a gradient.
    renormalise: bool | None = None
    capacity: int | None = None  # the most tokens of one text that an expert takes
    shared: bool = False  # one more expert, which every token visits

    def __post_init__(self) -> None:
        require_counts(self, "count", "top_k")
        if self.capacity is not None:
            require_counts(self, "capacity")
        if self.top_k > self.count:
            raise InputError(
                f"A token cannot visit {self.top_k} of {self.count} experts."
            )

    @property
    def gates_sum_to_one(self) -> bool:
        return self.top_k > 1 if self.renormalise is None else self.renormalise


@dataclass(frozen=True, kw_only=True)
class NormConfig:
    kind: str = "layer"
    placement: str = "post"  # a pre-norm stack also ends with a norm
    eps: float = 1e-5
    on_input: bool = False  # one more norm, before the first block

    def __post_init__(self) -> None:
        require_choice("norm", self.kind, NORMS)
        require_choice("placement", self.placement, PLACEMENTS)
        require_positive(self, "eps")


@dataclass(frozen=True, kw_only=True)
class ReadoutConfig:
    """The LM head, which turns the last hidden states into logits."""

    tied: bool = True  # use the embedding table again
    refine: bool = False  # first a linear layer, an activation and a norm; last, a bias


@dataclass(frozen=True, kw_only=True)
class ImageConfig:
    """Read a picture in place of a text. Sizes are (height, width), in pixels."""

    size: tuple[int, int]
    patch: tuple[int, int]
    channels: int = 3

    def __post_init__(self) -> None:
        require_counts(self, "channels")
        for pair in self.size, self.patch:
            if not (isinstance(pair, tuple) and [type(n) for n in pair] == [int, int]):
                raise InputError(f"size and patch are (height, width), not {pair!r}.")
        if not all(0 < p <= s for p, s in zip(self.patch, self.size, strict=True)):
            raise InputError(f"A patch of {self.patch} does not fit in {self.size}.")

    @property
    def grid(self) -> tuple[int, int]:
        """Return the rows and columns of patches. Pixels that are left over are not read."""
        return self.size[0] // self.patch[0], self.size[1] // self.patch[1]


@dataclass(frozen=True, kw_only=True)
class Config:
    vocab_size: int  # for pictures, the number of classes
    context: int  # the most tokens that one sequence may hold
    width: int
    depth: int
    attention: AttentionConfig
    mlp: MLPConfig
    positions: PositionConfig = PositionConfig()
    norm: NormConfig = NormConfig()
    experts: ExpertsConfig | None = None
    pattern: tuple[str, ...] = ("attention",)  # of MIXERS, repeated up the stack
    linear: LinearConfig | None = None  # for all of them but attention
    readout: ReadoutConfig | None = ReadoutConfig()  # None: no logits
    image: ImageConfig | None = None
    encoder_depth: int = 0  # blocks in a second stack, which this one reads
    scale_embeddings: bool = False  # by the square root of the width
    segments: int = 0  # rows in the table that tells a pair's two sentences apart
    start_token: int = 0  # what an encoder-decoder's output begins with
    end_tokens: tuple[int, ...] = ()  # generation stops at any of these
    dropout: float = 0.0  # of the embeddings and each sublayer's output, in training

    @property
    def family(self) -> str:
        if self.image:
            return "vision"
        if self.encoder_depth:
            return "encoder-decoder"
        return "decoder" if self.attention.causal else "encoder"

    @property
    def mixers(self) -> tuple[str, ...]:
        """Return the kind of mixer in each block."""
        return self.pattern * (self.depth // len(self.pattern))

    def __post_init__(self) -> None:
        require_counts(self, "vocab_size", "context", "width", "depth")
        require_counts(self, "segments", "encoder_depth", "start_token", least=0)
        require_probability(self, "dropout")
        if self.encoder_depth and not self.attention.causal:
            raise InputError(
                "An encoder-decoder writes its output token by token, so it needs "
                "causal=True; its encoder is never masked."
            )
        if self.segments and self.family != "encoder":
            raise InputError("Only an encoder has segments.")
        self._check_positions()
        self._check_mixers()
        if self.image:
            self._check_image(self.image)

    def _check_mixers(self) -> None:
        if not isinstance(self.pattern, tuple) or not self.pattern:
            raise InputError(f"pattern is a tuple of names, not {self.pattern!r}.")
        for kind in self.pattern:
            require_choice("mixer", kind, MIXERS)
        if self.depth % len(self.pattern):
            raise InputError(
                f"A pattern of {len(self.pattern)} does not fill {self.depth} blocks evenly."
            )
        if (set(self.pattern) == {"attention"}) == bool(self.linear):
            raise InputError(
                "linear=LinearConfig(...) and linear, mamba2 or delta in the pattern go together."
            )
        if (self.linear or self.attention.convolution) and self.family != "decoder":
            raise InputError(
                "Linear attention, SSMs and convolutions are for decoders alone."
            )

    def _check_image(self, image: ImageConfig) -> None:
        tokens = 1 + image.grid[0] * image.grid[1]
        if self.context != tokens:
            raise InputError(
                f"context must be {tokens}: the patches and a class token."
            )
        if self.attention.causal or self.scale_embeddings:
            raise InputError("A picture has no future to hide, or embeddings to scale.")
        if self.readout not in (None, ReadoutConfig(tied=False)):
            raise InputError("Classes need ReadoutConfig(tied=False), or readout=None.")
        if self.positions.kind not in ("none", "learned", "grid"):
            raise InputError("A picture's positions are none, learned or grid.")

    def _check_positions(self) -> None:
        kind, head_size = self.positions.kind, self.attention.head_size
        if self.attention.latent and (kind != "rope" or self.encoder_depth):
            raise InputError("Latent attention needs rope, and a single stack.")
        if kind == "rope" and head_size % 2:
            raise InputError(f"rope rotates pairs, and a head of {head_size} is odd.")
        if kind == "grid" and (not self.image or self.width % 4):
            raise InputError("grid needs an image, and a width that 4 divides.")
        if kind == "sinusoidal" and self.width % 2:
            raise InputError(
                f"Sinusoids are pairs, and a width of {self.width} is odd."
            )
        exact = self.positions.buckets // (2 if self.attention.causal else 4)
        if kind == "buckets" and self.positions.reach <= exact:
            raise InputError(
                f"reach must be above {exact}: distances below that have a bucket each."
            )
