"""Write the files that explore.html downloads, and fill in its template."""

import hashlib
import shutil
from pathlib import Path
from typing import Any

from minitransformer.checkpoints import DEFAULT_MODEL
from minitransformer.text import SENTENCE
from minitransformer.viz.explorer.assets import STYLE
from minitransformer.viz.explorer.page import saved_json
from minitransformer.viz.explorer.reading import MAX_CHARACTERS, Reader
from minitransformer.viz.explorer.scene import describe, open_scene
from tools.site.live.bundle import downloads

BUNDLES = Path(__file__).parent / "bundles"


def write_downloads(folder: Path) -> dict[str, str]:
    """Fill this folder of the site anew. Return what the template explore.html needs."""
    files = downloads()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    scene = describe(*open_scene(Reader(DEFAULT_MODEL), SENTENCE, target="server"))
    setup = {
        "model": scene["model"],
        "characters": MAX_CHARACTERS,
        "worker": _store(folder / "worker.js", (BUNDLES / "worker.js").read_bytes()),
        "files": [_store(folder / name, content) for name, content in files.items()],
    }
    return {
        "state": saved_json({"scene": scene, "setup": setup}),
        "script": (BUNDLES / "explore.js").read_text(encoding="utf-8"),
        "style": STYLE,
    }


def _store(path: Path, content: bytes) -> dict[str, Any]:
    """Store a file under a name that changes with it, so that no cache goes stale."""
    stored = path.with_stem(f"{path.stem}-{hashlib.sha256(content).hexdigest()[:12]}")
    stored.write_bytes(content)
    address = f"{path.parent.name}/{stored.name}"
    return {"name": path.name, "address": address, "size": len(content)}
