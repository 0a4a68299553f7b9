"""Run notebooks and store their outputs:  python -m tools.run_notebooks FILE...

A widget is stored as its picture alone, since no kernel stands behind a stored file.
"""

import sys
import time
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

from minitransformer.viz.widgets import keep_stills

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def run(path: Path) -> None:
    notebook: Any = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, kernel_name="python3", record_timing=False)
    client.coalesce_streams, client.store_widget_state = True, False
    client.execute(cwd=path.parent)
    ours = {k: v for k, v in notebook.metadata.items() if k == "minitransformer"}
    notebook.metadata = METADATA | ours  # a lesson lists its downloads there
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        if "outputs" in cell:
            cell.outputs = keep_stills(cell.outputs)
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/png" in data:  # its HTML would store it a second time
                    data.pop("text/html", None)
    path.write_text(nbformat.writes(notebook) + "\n", "utf-8", newline="\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        began = time.perf_counter()
        run(Path(name))
        print(f"{name}: {time.perf_counter() - began:.0f} s")
