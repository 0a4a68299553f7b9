"""Between our own byte-pair encoder and GPT-2's file format."""

import tokenizers

from minitransformer.checkpoints.hub import GPT2, read_json
from minitransformer.errors import InputError
from minitransformer.text import BPE

# GPT-2's files write each byte as a visible character. Bytes that are visible
# already stand for themselves and get the first ids; the rest borrow the characters
# from U+0100 on, which is why a space appears as "Ġ".
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_INVISIBLE = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(256 + index): byte for index, byte in enumerate(_INVISIBLE)
}
_CHARACTER_OF = {byte: character for character, byte in _BYTE_OF.items()}


def to_bytes(token: str) -> bytes:
    """Recover the bytes of a token from its spelling in a byte-level tokenizer."""
    return bytes(_BYTE_OF[character] for character in token)


def convert_bpe(bpe: BPE) -> tokenizers.Tokenizer:
    """Return the same tokenizer, with the same ids, as the `tokenizers` library stores it."""

    def spell(token: bytes) -> str:
        return "".join(_CHARACTER_OF[byte] for byte in token)

    ids = {token: index for index, token in enumerate(bpe.vocabulary)}
    for index, pair in enumerate(bpe.merges, 256):
        if ids[b"".join(pair)] != index or any(
            ids.get(p, index) >= index for p in pair
        ):
            raise InputError(
                f"The merge {pair} does not make a new token from two earlier ones."
            )
    vocabulary = {spell(token): index for token, index in ids.items()}
    merges = [(spell(left), spell(right)) for left, right in bpe.merges]
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    return inner


def load_gpt2_bpe() -> BPE:
    """Give our BPE the 50,000 merges of GPT-2. Only its tokenizer file is fetched."""
    lines = read_json(GPT2, "tokenizer.json")["model"]["merges"]
    merges = [
        (to_bytes(left), to_bytes(right)) for left, right in map(str.split, lines)
    ]
    return BPE(merges, byte_order=_VISIBLE + _INVISIBLE)
