"""Reading and writing a release's folder, and running commands on copies of its files."""

import json
import shutil

from tests.commands import command

# Added to each stored notebook and Python file, so that nbval and ruff leave it alone.
INERT = ".txt"


def read(path):
    return json.loads(path.read_bytes())


def write(path, entries):
    """A JSON object, a line an entry."""
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
    path.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def copy_in(source, stored):
    shutil.copytree(source, stored)
    for path in [*stored.rglob("*.py"), *stored.rglob("*.ipynb")]:
        path.rename(f"{path}{INERT}")


def copy_out(stored, folder):
    """The files as the user had them, where a test may change them."""
    copy = shutil.copytree(stored, folder / stored.name)
    for path in list(copy.rglob(f"*.*{INERT}")):
        path.rename(path.with_suffix(""))
    return copy


def summary(*arguments):
    return json.loads(command(*arguments, "--json").splitlines()[-1])


def scores(file):
    """What `check` gives each task, and out of how many points."""
    tasks = summary("check", file)["tasks"]
    return {task["name"]: [task["score"], task["max_score"]] for task in tasks}
