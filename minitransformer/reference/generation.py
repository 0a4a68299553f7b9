"""Generation (chapter 13). Its loops hold no maths: see `minitransformer.common.generation`."""

from contextlib import nullcontext

import numpy as np

from minitransformer.common.generation import cached_decoder
from minitransformer.common.generation.loop import Generation
from minitransformer.common.generation.speculative import SpeculativeDecoding
from minitransformer.reference.sampling import next_token_probabilities, sample, verify


class CachedDecoder(cached_decoder.CachedDecoder):
    concatenate = staticmethod(np.concatenate)
    evaluating = staticmethod(lambda model: nullcontext())


_loop = Generation(CachedDecoder, next_token_probabilities, sample)
stream, generate, generate_batch = _loop.stream, _loop.generate, _loop.generate_batch
speculate = SpeculativeDecoding(_loop, verify).speculate
