"""Place a lesson's pieces on slides."""

from dataclasses import dataclass, field, replace

from minitransformer.teaching.slides.cells import Passage
from minitransformer.teaching.slides.pieces import GAP, HEIGHT, Piece

MOST_WORDS = 70
PREDICT, QUESTION = "Predict", "Check yourself"
TAKEAWAYS, OPTIONAL = "Takeaways", "Going further"  # as the lessons name them


@dataclass
class Slide:
    heading: str
    optional: bool = False  # it belongs to "Going further"
    pieces: list[Piece] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_roomy(self) -> bool:
        """Say whether its type can be larger."""
        return _height(self.pieces) < 0.6 * HEIGHT

    @property
    def gap(self) -> int:
        """Return the gap between its pieces, which is wider where there is room to spare."""
        spare = (HEIGHT - _height(self.pieces) - 60) // (len(self.pieces) + 1)
        return GAP + max(0, min(spare, 12))

    def has_room_for(self, more: list[Piece]) -> bool:
        pieces = self.pieces + more
        words = sum(each.words for each in pieces)
        return _height(pieces) <= HEIGHT and words <= MOST_WORDS


class SlideFiller:
    """Fills slides in order. A heading, a question or a lack of room starts a new one."""

    def __init__(self) -> None:
        self._slides = [Slide("")]
        self._heading, self._optional = "", False

    def slides(self) -> list[Slide]:
        self._start()
        return self._slides[:-1]

    def add_cell(self, slide_type: str, passages: list[Passage]) -> None:
        if slide_type in ("slide", "subslide"):
            self._start()
        stepwise = slide_type == "fragment"
        for passage in passages:
            first = passage.shown[0] if passage.shown else None
            if first and first.kind == "heading":
                self._heading, stepwise = first.html, first.html == TAKEAWAYS
                if first.text.startswith("## "):
                    self._optional = first.html == OPTIONAL
                self._start()
                continue
            if first and self._stands_apart(first, passage.shown):
                self._start()
            too_long = stepwise and not Slide("").has_room_for(passage.shown)
            for index, piece in enumerate(passage.shown):
                if too_long and index == len(passage.shown) // 2:
                    self._start()  # two halves, and not one line left over
                self._add(piece, stepwise)
            self._slides[-1].notes.append(passage.notes)

    def _stands_apart(self, first: Piece, passage: list[Piece]) -> bool:
        """Say whether it is a new idea, or a paragraph that would otherwise be split."""
        slide = self._slides[-1]
        return (
            first.kind == "question"
            or first.text.startswith("**A common misconception")
            or (first.kind == "sentence" and not slide.has_room_for(passage))
            or slide.heading == QUESTION
            or (slide.heading == PREDICT and first.kind == "sentence")
        )

    def _start(self) -> None:
        """Start a slide. An empty one is used again, so that its notes are kept."""
        if self._slides[-1].pieces:
            self._slides.append(Slide(""))
        slide = self._slides[-1]
        slide.heading, slide.optional = self._heading, self._optional

    def _add(self, piece: Piece, stepwise: bool) -> None:
        last = self._slides[-1]
        next_pair = piece.text.startswith("NumPy ") and piece.kind == "listing"
        if next_pair and any(each.kind == "listing" for each in last.pieces):
            self._start()
        elif last.pieces and not last.has_room_for([piece]):
            self._start()
            if len(last.pieces) > 1 and _leads_in(last.pieces[-1], piece):
                self._slides[-1].pieces.append(replace(last.pieces.pop(), step=False))
        slide = self._slides[-1]
        # The section's own heading might give the answer away.
        slide.heading = {"prediction": PREDICT, "question": QUESTION}.get(
            piece.kind, slide.heading
        )
        if slide.pieces and (stepwise or _must_wait(piece, slide)):
            piece = replace(piece, step=True)
        slide.pieces.append(piece)


def _height(pieces: list[Piece]) -> int:
    return sum(each.height + GAP for each in pieces) - GAP


def _must_wait(piece: Piece, slide: Slide) -> bool:
    """Say whether a piece waits for a key. Code or sliders may be part of a question."""
    return (
        slide.pieces[-1].step
        or piece.kind == "answer"
        or (piece.kind in ("output", "figure") and slide.heading == PREDICT)
    )


def _leads_in(before: Piece, piece: Piece) -> bool:
    return before.kind == "sentence" and piece.kind in ("block", "prediction")
