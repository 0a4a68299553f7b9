"""Write the explorer as one HTML file that loads nothing."""

import base64
from typing import Any

import jinja2

from minitransformer.viz.explorer.assets import PAGE_SCRIPT, STYLE, WEB


def render_page(
    scene: dict[str, Any],
    hide_special: bool = False,
    view: str | None = None,
    projector: bool = False,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB), autoescape=True
    )
    state = {
        "scene": scene,
        "hide_special": hide_special,
        "view": view,
        "projector": projector,
    }
    template = environment.get_template("page.html")
    return template.render(state=saved_json(state), script=PAGE_SCRIPT, style=STYLE)


def saved_json(state: dict[str, Any]) -> str:
    """Return the JSON for `readSaved` in host.js. It is safe inside a <script>."""
    return jinja2.utils.htmlsafe_json_dumps(
        state, default=lambda array: base64.b64encode(array).decode()
    )
