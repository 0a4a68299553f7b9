"""Random configurations, over every combination of parts."""

import os

from hypothesis import Phase, settings
from hypothesis import strategies as st

from minitransformer import config as c
from minitransformer.reference import ACTIVATIONS


def seeded(examples):
    """Return the settings of a property test. Without --all, it tries a quarter."""
    # No shrinking: with a model to build for each try, it takes minutes.
    return settings(
        phases=[Phase.generate],
        max_examples=examples if os.environ.get("ALL_EXAMPLES") else examples // 4,
        derandomize=True,
        deadline=None,
        database=None,
    )


@st.composite
def configs(draw):
    def one(*choices):
        return draw(st.sampled_from(choices))

    def flag():
        return draw(st.booleans())

    family, kind = one("encoder", "decoder", "encoder-decoder"), one(*c.model.POSITIONS)
    scalings = [c.RopeScaling(factor=2), c.RopeScaling(factor=4, trained_length=16)]
    experts = c.ExpertsConfig(
        count=4,
        top_k=one(1, 2, 4),
        renormalise=one(None, True, False),
        capacity=one(None, 2),
        shared=flag(),
    )
    depth, decodes = one(1, 2), family == "decoder"
    pattern = (
        tuple(one(*c.model.MIXERS) for _ in range(depth)) if decodes and flag() else ()
    )
    linear = c.LinearConfig(
        heads=4, key_heads=one(1, 2, 4), key_size=3, value_size=5, chunk=one(2, 4, 64)
    )
    return c.Config(
        vocab_size=23,
        context=one(9, 11),
        width=one(8, 12),
        depth=depth,
        pattern=pattern or ("attention",),
        linear=linear if set(pattern) - {"attention"} else None,
        encoder_depth=one(1, 3) if family == "encoder-decoder" else 0,
        segments=one(0, 2) if family == "encoder" else 0,
        scale_embeddings=flag(),
        attention=c.AttentionConfig(
            heads=6,
            kv_heads=one(1, 2, 3, 6),
            head_size=one(2, 4) if kind == "rope" else one(1, 3, 4),
            causal=family != "encoder",
            window=None if family == "encoder" else one(None, 1, 3),
            bias=flag(),
            qk_norm=flag(),
            convolution=one(None, None, 2, 3) if decodes else None,
        ),
        positions=c.PositionConfig(
            kind=kind,
            base=one(10, 10_000),
            interleaved=flag(),
            scaling=one(None, *scalings) if kind == "rope" else None,
            reach=5,
            buckets=8,
        ),
        mlp=c.MLPConfig(
            hidden=one(5, 9), activation=one(*ACTIVATIONS), gated=flag(), bias=flag()
        ),
        experts=one(None, experts),
        norm=c.NormConfig(
            kind=one(*c.model.NORMS),
            placement=one(*c.model.PLACEMENTS),
            on_input=flag(),
        ),
        readout=one(c.ReadoutConfig(tied=flag(), refine=flag()), None),
    )


def inputs(config, ids, mask):
    """The arguments of a call. An encoder-decoder reads the ids, and writes them reversed."""
    if config.encoder_depth:
        return (ids[:, ::-1].copy(), ids), {
            "source_mask": mask[:, ::-1].copy(),
            "target_mask": mask,
        }
    return (ids,), {"mask": mask}
