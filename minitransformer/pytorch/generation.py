"""Generation (chapter 13). Its loops hold no maths: see `minitransformer.common.generation`."""

import torch

from minitransformer.common.generation import cached_decoder
from minitransformer.common.generation.loop import Generation
from minitransformer.common.generation.speculative import SpeculativeDecoding
from minitransformer.pytorch.regularisation import evaluating
from minitransformer.pytorch.sampling import next_token_probabilities, sample, verify


class CachedDecoder(cached_decoder.CachedDecoder):
    concatenate = staticmethod(torch.cat)
    evaluating = staticmethod(evaluating)


_loop = Generation(CachedDecoder, next_token_probabilities, sample)
_fast = torch.inference_mode()  # no record for autograd, and less bookkeeping
stream, generate = _fast(_loop.stream), _fast(_loop.generate)
generate_batch = _fast(_loop.generate_batch)
speculate = _fast(SpeculativeDecoding(_loop, verify).speculate)
