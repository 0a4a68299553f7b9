"""Read the front end's files. `npm run build` writes the bundles from those in web/."""

from pathlib import Path

WEB, BUNDLES = Path(__file__).parent / "web", Path(__file__).parent / "bundles"

SCRIPT = (BUNDLES / "explorer.js").read_text(encoding="utf-8")
PAGE_SCRIPT = (BUNDLES / "page.js").read_text(encoding="utf-8")
STYLE = (WEB / "explorer.css").read_text(encoding="utf-8")
