"""Read and write a release's folder, and run commands on copies of its files."""

import json
import shutil

import numpy as np

from tests.commands import command

# Added to each stored notebook and Python file, so that nbval and ruff leave it alone.
INERT = ".txt"


def read(path):
    return json.loads(path.read_bytes())


def write(path, entries):
    """Write a JSON object, with one line for each entry."""
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
    path.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def copy_in(source, stored):
    shutil.copytree(source, stored, ignore=shutil.ignore_patterns("*.lock"))
    for path in [*stored.rglob("*.py"), *stored.rglob("*.ipynb")]:
        path.rename(f"{path}{INERT}")


def copy_out(stored, folder):
    """Copy the files as the user had them, to where a test may change them."""
    copy = shutil.copytree(stored, folder / stored.name)
    for path in list(copy.rglob(f"*.*{INERT}")):
        path.rename(path.with_suffix(""))
    return copy


def summary(*arguments):
    return json.loads(command(*arguments, "--json").splitlines()[-1])


def scores(file):
    """Return what `check` gives each task, and out of how many points."""
    tasks = summary("check", file)["tasks"]
    return {task["name"]: [task["score"], task["max_score"]] for task in tasks}


def run_model(model):
    """Return a model's output on the inputs that every release was recorded with."""
    if model.config.image:
        return model(np.sin(np.arange(48, dtype=np.float32)).reshape(1, 2, 4, 6))
    ids = np.array([[3, 0, 4, 1, 1, 2]])
    return model(ids[:, 1:], ids) if model.config.encoder_depth else model(ids)
