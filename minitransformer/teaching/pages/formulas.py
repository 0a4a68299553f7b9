"""LaTeX to MathML, which a browser draws by itself."""

import re
from html import unescape
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

from minitransformer.teaching.pages.fonts import MATHS_FONT, font_faces

# LaTeX that the converter or a browser gets wrong, and another way to write it.
_REWRITTEN = {
    r"\\begin\{aligned\}": r"\\begin{array}{rlll}",
    r"\\end\{aligned\}": r"\\end{array}",
    r"\\!": "",
    r"(\\math[a-z]+) (\w)": r"\1{\2}",
    r"\\operatorname(?=\{[A-Za-z]*[\d\\])": r"\\text",  # Top2, or transformer\_block
    r"(\\[Bb]ig\))(?=[_^])": r"\1\\text{}",
}
_STYLE = """
math, mtext { font-family: "STIX Two Math", math; }
mover[accent] > :last-child { padding: 0 0 0.05em 0.2em; }
mtd { padding: 0.15em 0.4em; }
mtd[columnalign="left"] { text-align: -webkit-left; text-align: -moz-left; }
mtd[columnalign="right"] { text-align: -webkit-right; text-align: -moz-right; }
mtable:has([columnalign="right"]) { math-style: normal; }
mtable:has([columnalign="right"]) mtd { padding-inline: 0.14em; }
"""
# The marks that are made to sit on a letter.
_ACCENTS = {"^": "ˆ", "~": "˜", "¯": "¯"}
_TAGS = {"∞": "mi", "∂": "mi", "∇": "mi", "±": "mo"}  # a name, or an operator
_TIGHT = {"lspace": "0", "rspace": "0"}
_BARS = set("‖|⌊⌋")


def maths_style() -> str:
    """The CSS that formulas need, with their font (0.5 MB) inside."""
    return font_faces(MATHS_FONT, "STIX Two Math", "400-normal") + _STYLE


def formula(latex: str, display: bool = False) -> str:
    for old, new in _REWRITTEN.items():
        latex = re.sub(old, new, latex)
    math = convert_to_element(latex, display="block" if display else "inline")
    for node in math.iter():
        node.text = node.text and re.sub(r"\\([_{}])", r"\1", unescape(node.text))
        node.tag = _TAGS.get(node.text or "", node.tag)
    for node in list(math.iter()):
        _mend(node)
    return tostring(math, encoding="unicode")


def _mend(node: Element) -> None:
    """Say what TeX knows and a browser does not."""
    if node.tag in ("mrow", "mtd"):
        for index, child in enumerate(node):
            before, after = node[:index][-1:], node[index + 1 :][:1]
            _space_function(child, before, after)
            if child.text == "−" and not _ends_in_value(before):
                child.attrib |= _TIGHT  # a sign, and not a subtraction
    elif node.tag == "mo" and "minsize" in node.attrib:
        node.attrib |= {"stretchy": "true", "symmetric": "true"} | _TIGHT
    elif node.tag == "msup" and node[1].text == "′":
        node.tag, node[1].tag = "mrow", "mi"  # the font has raised it already
    elif node.tag == "mo" and node.text in _BARS:
        node.attrib = {"stretchy": "false"} | _TIGHT | node.attrib
    elif node.tag == "mo" and node.text in ("/", "⊤"):
        node.attrib |= _TIGHT
    elif node.tag in ("msub", "msup", "msubsup", "munder", "munderover"):
        for operator in (each for script in node[1:] for each in script.iter("mo")):
            operator.attrib |= _TIGHT
    elif node.tag == "mover" and node[1].tag == "mo":
        node.set("accent", "true")
        node[1].set("stretchy", "false")
        node[1].text = _ACCENTS.get(node[1].text or "", node[1].text)


def _ends_in_value(nodes: list[Element]) -> bool:
    return any(
        each.tag not in ("mo", "mspace") or each.text in (")", "]", "|", "‖")
        for each in nodes
    )


def _space_function(node: Element, before: list[Element], after: list[Element]) -> None:
    """A name such as cos stands apart from its neighbours, but not from a bracket."""
    name = node[0] if node.tag in ("msub", "msup", "msubsup") else node
    if name.tag not in ("mi", "mo") or not re.fullmatch(
        "[A-Za-z]{2,}", name.text or ""
    ):
        return
    name.tag = "mo"
    name.attrib |= _TIGHT
    if _ends_in_value(before):
        name.set("lspace", "0.17em")
    if after and not "".join(after[0].itertext()).startswith(("(", "[")):
        name.set("rspace", "0.17em")
