"""The bytes that a vocabulary's pieces stand for, however it spells them."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence

import tokenizers

from minitransformer.checkpoints.gpt2_merges import to_bytes

BYTE = re.compile("<0x([0-9A-Fa-f]{2})>")  # SentencePiece's byte fallback


class Pieces:
    def __init__(self, inner: tokenizers.Tokenizer) -> None:
        self._inner = inner
        self._added = {t.content for t in inner.get_added_tokens_decoder().values()}
        steps = repr(inner.decoder)  # it may be a sequence of decoders
        self._byte_level = "ByteLevel(" in steps
        self.byte_fallback = "ByteFallback(" in steps

    def bytes_of(self, piece: str) -> bytes | None:
        """Return a token's bytes, or None for one that is spelled as text."""
        if self.byte_fallback and (byte := BYTE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        if not self._byte_level:
            return None
        try:
            return piece.encode() if piece in self._added else to_bytes(piece)
        except KeyError:  # a character that stands for no byte
            return piece.encode()

    def stream(self, ids: Iterable[int], prompt: Sequence[int]) -> Iterator[str]:
        """Yield the text of these ids, piece by piece.

        The library's own stream fails when a later token changes the earlier text.
        """
        utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        previous = None
        for previous in prompt[-4:]:  # it may end inside a character
            utf8.decode(self._added_by(previous, None))
        for token in ids:
            if text := utf8.decode(self._added_by(token, previous)):
                yield text
            previous = token

    def _added_by(self, token: int, previous: int | None) -> bytes:
        """Return the bytes that a token adds to a text.

        The first token of a text may lose its space, so each is decoded as the second.
        """
        if (content := self._bytes_of_id(token)) is not None:
            return content
        if previous is None:
            return self._decode([token]).encode()
        first = previous if self._bytes_of_id(previous) is None else token
        return self._decode([first, token])[len(self._decode([first])) :].encode()

    def _bytes_of_id(self, token: int) -> bytes | None:
        piece = self._inner.id_to_token(token)  # a model may have ids to spare
        return b"" if piece is None else self.bytes_of(piece)

    def _decode(self, ids: list[int]) -> str:
        return self._inner.decode(ids, skip_special_tokens=False)
