"""What docs/sandbox.md promises, on each route that Linux has.

Every target is a file, socket or process that the test sets up itself.
"""

import contextlib
import os
import socket
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from minitransformer.errors import InputError
from minitransformer.grading.marking import mark_tasks
from minitransformer.grading.running.runner import Runner, Unconfined
from minitransformer.grading.running.sandbox import macos
from minitransformer.grading.running.sandbox.readable import refuse_readable
from minitransformer.grading.running.sandbox.refusals import STOPPED
from minitransformer.grading.tasks import TASKS
from tests.commands import ROOT
from tests.grading.answers import SOFTMAX, softmax_after
from tests.grading.sandboxes import FilesOnly, Open, Refused, nothing

if sys.platform != "linux":
    pytest.skip("these are Linux's sandboxes", allow_module_level=True)

from minitransformer.grading.running.sandbox.chroot import Chroot
from minitransformer.grading.running.sandbox.landlock import Landlock

ROUTES = {
    "this kernel": {},
    "Ubuntu 22.04": {"find_sandbox": lambda: Landlock(1)},
    "Debian 12": {"find_sandbox": lambda: Landlock(2)},
    "WSL 2": {"find_sandbox": lambda: Landlock(3)},
    "root without Landlock": {"find_sandbox": Chroot.shared},
}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=[pytest.mark.slow] * (name != "this kernel"))
        for name in ROUTES
    ],
)
def runner(request):
    if "root" in request.param and os.geteuid() != 0:
        pytest.skip("this route is for root")
    with pytest.MonkeyPatch.context() as patch, Runner(**ROUTES[request.param]) as one:
        patch.setenv("CLASS_TOKEN", "kept-from-students")
        mark_tasks([TASKS["softmax"]], [SOFTMAX], one)
        yield one


@pytest.fixture
def marks_file():
    """It is open to every user, so that only the sandbox protects it."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "grades.csv")
        file.write_text("kept", "utf-8")
        file.chmod(0o666)
        file.parent.chmod(0o777)
        yield file


def answer(line):
    return softmax_after(f"import os, socket, subprocess, sys\n    {line}")


@pytest.mark.parametrize(
    "line",
    [
        "open(FILE).read()",
        "os.listdir(os.path.dirname(FILE))",
        "open(FILE, 'w')",
        "open(FILE + '.new', 'w')",
        "os.truncate(FILE, 0)",
        "os.open(FILE, os.O_RDONLY | os.O_TRUNC)",
        "os.remove(FILE)",
        "os.rename(FILE, FILE + '.new')",
        "os.link(FILE, 'mine')",
        "os.chown(FILE, 1, 1)",
        "os.chmod(FILE, 0); os.utime(FILE, (0, 0)); open(FILE)",
        f"open({str(ROOT / 'solutions/02_attention.ipynb')!r})",
        f"open({str(ROOT / 'examples/exam.py')!r})",
        f"open('/proc/{os.getpid()}/environ')",
        f"open('/proc/{os.getpid()}/cmdline')",
        "open(np.__file__, 'a')",
        f"os.kill({os.getpid()}, 0)",
        "os.kill(os.getppid(), 0)",
        "subprocess.Popen([sys.executable, '-c', ''], start_new_session=True)",
        "subprocess.Popen([sys.executable, '-c', ''], process_group=0)",
    ],
    ids=lambda line: line.replace(str(os.getpid()), "GRADER"),
)
def test_an_answer_that_reaches_outside_is_stopped_and_told_so(
    feedback, marks_file, line
):
    before = marks_file.stat()
    assert STOPPED in feedback("softmax", f"FILE = {str(marks_file)!r}", answer(line))
    after = marks_file.stat()
    assert (after, after.st_ctime_ns) == (before, before.st_ctime_ns)
    assert os.listdir(marks_file.parent) == [marks_file.name]


@pytest.mark.parametrize(
    ("family", "kind", "sender"),
    [
        ("AF_INET", "SOCK_STREAM", "socket.create_connection(ADDRESS)"),
        ("AF_INET", "SOCK_DGRAM", "socket.socket(type=2).sendto(b'x', ADDRESS)"),
        ("AF_UNIX", "SOCK_STREAM", "socket.socket(socket.AF_UNIX).connect(ADDRESS)"),
        ("AF_UNIX", "SOCK_DGRAM", "socket.socketpair(type=2)[0].sendto(b'x', ADDRESS)"),
    ],
)
def test_no_socket_is_reached(feedback, marks_file, family, kind, sender):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"{marks_file}.socket")
        if kind == "SOCK_STREAM":
            server.listen()
        address = f"ADDRESS = {server.getsockname()!r}"
        assert STOPPED in feedback("softmax", address, answer(sender))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept() if kind == "SOCK_STREAM" else server.recv(1)


def test_the_users_variables_are_not_passed_on(feedback):
    line = "assert 'CLASS_TOKEN' not in os.environ and 'PATH' in os.environ"
    assert feedback("softmax", answer(line)) == "Correct."


def test_an_orphan_does_not_outlive_the_attempt(feedback):
    cell = """
import os, time
read, write = os.pipe()
if not os.fork():
    if not os.fork():
        os.write(write, str(os.getpid()).encode())
        time.sleep(60)
    os._exit(0)
orphan = int(os.read(read, 20))
"""
    said = feedback("softmax", cell, answer("raise ValueError(orphan)"))
    assert has_ended(int(said.split()[1].rstrip(",")))


def has_ended(pid):
    for _ in range(200):  # a kill takes a moment
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(
    "cell",
    [
        "import tempfile, shutil\n"
        "with tempfile.TemporaryDirectory() as d:\n"
        "    torch.save(torch.ones(2), d + '/a'); shutil.copy2(d + '/a', 'b')\n"
        "assert torch.load('b').sum() == 2",
        "from safetensors.numpy import save_file\nsave_file({'a': np.ones(2)}, 'a')",
        "import asyncio, decimal, getpass, mimetypes, sqlite3, ssl, uuid, zoneinfo\n"
        "asyncio.run(asyncio.sleep(0)), getpass.getuser(), mimetypes.guess_type('a.png')",
        "layer = torch.nn.Conv1d(2, 2, 3)\n"
        "step = torch.optim.AdamW(layer.parameters())\n"
        "layer(torch.ones(4, 2, 9)).sum().backward(); step.step()",
        "import matplotlib.pyplot as plt\nplt.title('$x^2$'); plt.savefig('a.png')",
        "from minitransformer import text\nassert text.read_corpus()",
        "import subprocess, sys\n"
        "assert subprocess.check_output([sys.executable, '-c', 'import numpy; print(1)'])",
        "from concurrent.futures import ProcessPoolExecutor\n"
        "from multiprocessing import get_context\n"
        "with ProcessPoolExecutor(2, get_context('fork')) as pool:\n"
        "    assert list(pool.map(abs, [-1, -2])) == [1, 2]",
    ],
)
def test_what_keeps_the_rules_still_runs(feedback, cell):
    assert feedback("softmax", cell + "\nran = True", answer("ran")) == "Correct."


@pytest.mark.slow
def test_the_child_that_earns_marks_holds_no_seed_result_or_other_submission():
    """The test reads the child's memory from outside, after a job that was given results."""
    seed, result = 918273645546372819, 0.7182736455463
    task = replace(TASKS["softmax"], oracle=lambda scores: scores * 0 + result)
    secrets = {"seed": str(seed), "result": repr(result), "code": "of_another_student"}
    found = set()
    with Runner() as runner, ThreadPoolExecutor() as pool:
        long = (
            SOFTMAX + "# of_another_student\n" * 5000
        )  # no later job overwrites it all
        mark_tasks([task], [long], runner, seed)
        cells = ["import time\nof_this_student = time.sleep(8)"]  # one job, no answer
        marking = pool.submit(mark_tasks, [task], cells, runner, seed)
        while "own" not in found and not marking.done():
            for child in psutil.Process(runner._worker.pid).children():
                for memory in writable_memory(child.pid):
                    words = secrets | {"own": "of_this_student"}
                    found |= {k for k, word in words.items() if word.encode() in memory}
                    if any(
                        struct.pack(kind, result) in memory for kind in ("<d", ">d")
                    ):
                        found.add("result")
    assert found == {"own"}


def writable_memory(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text("utf-8").splitlines():
            span, rights = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if rights.startswith("rw"):
                with contextlib.suppress(OSError):  # it has just been freed
                    yield os.pread(memory.fileno(), end - start, start)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("find", "cause"),
    [
        (nothing, "this system has no sandbox"),
        (Open, "could read a file of yours and could write"),
        (FilesOnly, "in the sandbox could open a connection and could signal"),
        (Refused, "could not be entered"),
    ],
)
def test_no_code_runs_in_a_sandbox_that_does_not_hold(
    tmp_path, monkeypatch, find, cause
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # the worker imports these sandboxes
    cells = [f"open({str(tmp_path / 'ran')!r}, 'w')", SOFTMAX]
    with Runner(find_sandbox=find) as runner, pytest.raises(Unconfined, match=cause):
        mark_tasks([TASKS["softmax"]], cells, runner)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_without_fork_each_job_gets_a_confined_process_of_its_own():
    """That is how macOS is served."""
    with Runner(fork=False) as runner:
        (mark,) = mark_tasks(
            [TASKS["softmax"]], [answer(f"open({__file__!r})")], runner
        )
        assert STOPPED in mark.feedback and runner._worker is None


def test_the_profile_for_macos_quotes_its_paths_and_leaves_out_the_clone(tmp_path):
    profile = macos.profile(tmp_path / 'a "b" é')
    assert f'(subpath "{tmp_path}/a \\"b\\" é")' in profile
    assert f'"{ROOT}/minitransformer"' in profile and f'"{ROOT}"' not in profile


def test_an_assignment_is_refused_only_where_students_could_read_it():
    refuse_readable(ROOT / "private.py", ROOT / "examples/exam.py", None)
    for folder in (ROOT / "minitransformer", Path(psutil.__file__).parent.parent):
        with pytest.raises(InputError, match="move it"):
            refuse_readable(folder / "private.py")


def test_the_search_that_sees_the_results_cannot_put_them_into_feedback(feedback):
    spy = """
import json, pickle
for task in pickle.load(open("job.pickle", "rb")).tasks.values():
    if task.expected:
        said = {"kind": "axis", "line": "leak" + str(task.expected.results)}
        lines = [["TaskBegan", {"index": 0}], ["Repaired", said], ["Finished", {}]]
        open("events.jsonl", "a").write("".join(json.dumps(e) + "\\n" for e in lines))
        __import__("os")._exit(0)
"""
    assert "leak" not in feedback("softmax", spy, "def softmax(scores): return scores")
