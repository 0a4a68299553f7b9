import ast
import subprocess
import sys
from pathlib import Path

from minitransformer import pytorch, reference

WITHOUT_A_TWIN = {
    "linear.Linear": "its twin is torch.nn.Linear",
    "devices.pick_device": "NumPy has one device",
    "precision.full_precision": "NumPy has no autocast",
    "modules.named_members": "its twin is nn.Module.named_modules",
    "hooks.bare_layers": "PyTorch's hooks do not wrap a layer",
    "hooks.copy_with": "a wrapper keeps its hooks when the layer in it is replaced",
    "hooks.bare_copy": "a NumPy layer has no hooks inside it",
    "devices.seeded": "NumPy has no global random stream",
    "initialisation": "an nn.Module initialises itself",
    "regularisation.evaluating": "a NumPy Dropout is off until it has an rng",
    "flash.Tiled": "NumPy has no autograd",
    "flash.best_flash": "NumPy has no GPU kernel",
    "backends.flash": "its twin is flash.best_flash",
    "backends.triton": "NumPy has no GPU kernel",
    "devices.send": "NumPy has one device",
    "erf.erf": "its twin is torch.erf",
    "precision.training_dtype": "NumPy has no autocast",
    "backward": "its twin is the folder reference/backward",
    "trainer": "autocast and several processes; chapter 09 has the NumPy loop",
    "pretraining": "the same, for one long text",
}


def signatures(twin):
    """{file.name: argument names} for each public function, class and method."""
    found = {}

    def visit(body, prefix):
        for node in body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                found[f"{prefix}.{node.name}"] = []
                visit(node.body, f"{prefix}.{node.name}")
            elif isinstance(node, ast.FunctionDef):
                name = node.name.replace("forward", "__call__")
                if name.endswith("__") or not name.startswith("_"):
                    names = [each.arg for each in node.args.args + node.args.kwonlyargs]
                    found[f"{prefix}.{name}"] = [
                        n for n in names if n not in ("device", "dtype", "like")
                    ]

    for path in Path(twin.__file__).parent.glob("*.py"):
        visit(ast.parse(path.read_bytes()).body, path.stem)
    return found


def test_every_public_name_has_a_twin_with_the_same_arguments():
    ours, twins = signatures(reference), signatures(pytorch)
    alone = {  # an entry also excuses all that is inside it
        next((n for n in WITHOUT_A_TWIN if f"{name}.".startswith(f"{n}.")), name)
        for name in ours.keys() ^ twins.keys()
    }
    assert alone == WITHOUT_A_TWIN.keys()
    assert [
        name for name in ours.keys() & twins.keys() if ours[name] != twins[name]
    ] == []
    assert set(reference.__all__) ^ set(pytorch.__all__) == {
        "pick_device",
        "fit",
        "train",
        "evaluate",
    }


def test_torch_loads_only_when_asked_for():
    code = (
        "import sys; from minitransformer import reference, viz, grading, cli;"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
