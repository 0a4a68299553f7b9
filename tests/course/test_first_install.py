"""What run.py finds out about a machine before it installs."""

import json
import platform
import socket
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import nullcontext
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

import run
from tests.commands import ROOT


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(
        run, "PYTHON", tmp_path / run.PYTHON.relative_to(run.VENV.parent)
    )
    monkeypatch.setattr(run, "VENV", tmp_path / ".venv")
    (tmp_path / "pyproject.toml").write_bytes(
        b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    (tmp_path / "constraints.txt").write_bytes(b"torch==2.13.0\n")
    return tmp_path


def pretend(monkeypatch, system, machine, version=""):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (version,))
    monkeypatch.setattr(platform, "libc_ver", lambda: (version and "glibc", version))
    monkeypatch.setattr(sysconfig, "get_platform", lambda: version)


@pytest.mark.parametrize(
    "machine",
    [
        ("Darwin", "arm64", "14.0"),
        ("Windows", "AMD64", "win-amd64"),
        ("Windows", "ARM64", "win-amd64"),
        ("Linux", "x86_64", "2.28"),
        ("Linux", "aarch64", "2.41"),
    ],
    ids=str,
)
def test_a_machine_with_a_wheel_passes(monkeypatch, machine):
    pretend(monkeypatch, *machine)
    assert run.no_wheel() is None


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (("Darwin", "x86_64", "15.1"), "Intel Mac"),
        (("Darwin", "arm64", "13.6"), "Upgrade macOS"),
        (("Windows", "ARM64", "win-arm64"), "Python for x86-64"),
        (("Windows", "AMD64", "win32"), "Python for x86-64"),
        (("Linux", "armv7l", "2.36"), "armv7l"),
        (("Linux", "x86_64", "2.9"), "glibc 2.28"),
        (("Linux", "x86_64", ""), "glibc 2.28"),
        (("FreeBSD", "amd64"), "FreeBSD"),
    ],
    ids=str,
)
def test_a_machine_without_a_wheel_is_told_first(project, monkeypatch, machine, cause):
    pretend(monkeypatch, *machine)
    monkeypatch.setattr(subprocess, "call", lambda *_, **__: pytest.fail("it installs"))
    with pytest.raises(SystemExit, match=f"no wheel for .*{cause}.*Colab"):
        run.install("")


@pytest.mark.parametrize(
    ("length", "long_paths", "fits"), [(67, 0, True), (68, 0, False), (68, 1, True)]
)
def test_a_path_that_windows_would_cut_is_named(monkeypatch, length, long_paths, fits):
    pretend(monkeypatch, "Windows", "AMD64", "win-amd64")
    registry = SimpleNamespace(
        HKEY_LOCAL_MACHINE=0,
        OpenKey=lambda *_: nullcontext(),
        QueryValueEx=lambda *_: (long_paths, 4),
    )
    monkeypatch.setitem(sys.modules, "winreg", registry)
    monkeypatch.setattr(run, "ROOT", PureWindowsPath("C:/" + "a" * (length - 3)))
    assert run.path_too_long() is None if fits else "Move" in run.path_too_long()


def write_wheel(folder, name, version, needs=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        "METADATA": metadata + (f"Requires-Dist: {needs}\n" if needs else ""),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", content)
    return path


def publish(index, name, version, needs=None):
    wheel = write_wheel(index / name, name, version, needs)
    (index / name / "index.html").write_bytes(f'<a href="{wheel.name}"></a>'.encode())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has two builds")
def test_pip_takes_the_cpu_build_where_it_can_and_else_the_usual_one(
    project, monkeypatch
):
    """Real pip, on two indexes of empty wheels."""

    def install(version, index):
        publish(project / "usual", "torch", version, needs="cuda")
        publish(project / "cpu", "torch", f"{version}+cpu")
        (project / "constraints.txt").write_bytes(f"torch=={version}\n".encode())
        monkeypatch.setenv("MINITRANSFORMER_TORCH_INDEX", index)
        run.install("")
        return run.installed_torch(), any(run.VENV.glob("**/cuda-*.dist-info"))

    wheel = write_wheel(project, "course", "1", needs="torch").name
    (project / "backend.py").write_bytes(
        "import shutil\ndef build_editable(folder, *_, **__):\n"
        f"    shutil.copy({wheel!r}, folder)\n    return {wheel!r}\n".encode()
    )
    publish(project / "usual", "cuda", "1")
    for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_INDEX_URL", (project / "usual").as_uri())
    monkeypatch.setattr(run, "has_nvidia_gpu", lambda: False)

    assert install("2.13.0", (project / "cpu").as_uri()) == ("2.13.0+cpu", False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        dead = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert install("2.14.0", dead) == ("2.14.0", True)


def test_node_does_not_take_the_scripts_in_the_venv_for_modules():
    """JupyterLab runs one at its start, and would print a megabyte of error."""
    assert "type" not in json.loads((ROOT / "package.json").read_bytes())


def test_a_torch_that_does_not_load_on_windows_names_the_redistributable(
    project, monkeypatch
):
    pretend(monkeypatch, "Windows", "AMD64")
    monkeypatch.setattr(run, "PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(project))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    run.VENV.mkdir()
    (project / "torch.py").write_bytes(b"raise OSError('[WinError 126] c10.dll')")
    with pytest.raises(SystemExit, match=r"WinError 126.*Visual C\+\+"):
        run.check_torch_loads()
    (project / "torch.py").write_bytes(b"")
    run.check_torch_loads()
    monkeypatch.setattr(run, "PYTHON", project / "absent")
    run.check_torch_loads()  # once it has loaded, no start waits for it again
