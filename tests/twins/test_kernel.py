"""The Triton kernel: on the GPU if there is one, and else under Triton's interpreter.

`python -m benchmarks.gpu` runs all but those with "without_a_gpu" in their names.
"""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from benchmarks import gpu
from minitransformer import pytorch
from minitransformer.config import PositionConfig
from minitransformer.errors import InputError
from minitransformer.pytorch import backends, flash, kernels
from minitransformer.pytorch.fast.spans import unpadded_layout
from minitransformer.pytorch.kernels import plans
from minitransformer.pytorch.kernels.plans import make_bounds
from minitransformer.pytorch.kernels.shapes import Shape, Shapes
from minitransformer.pytorch.kv_cache import KeyValues, RollingKVCache
from minitransformer.pytorch.layout import Mask
from tests.commands import ROOT
from tests.twins.attention_cases import A100_OR_LATER, Problem, problems, runs
from tests.twins.common import CAUSAL, EVERY_PART, assert_close, randomized

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HALVES = [
    torch.float16,
    pytest.param(torch.bfloat16, marks=[pytest.mark.gpu, A100_OR_LATER]),
]
IN_FLOAT32, IN_HALF = problems(tile=32), problems(tile=128)


@pytest.fixture(autouse=True)
def triton():
    pytest.importorskip("triton")


def kernel(problem):
    options = {"layout": None} | problem.options(device=DEVICE)
    return lambda q, k, v: backends.triton(
        q, k, v, flash.self_mask(q, k, **options), None
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if "all" in n else pytest.mark.slow) for n in IN_FLOAT32],
)
def test_outputs_and_gradients_are_pytorchs(name):
    problem = IN_FLOAT32[name]
    results = problem.solve(kernel(problem), torch.float32, DEVICE)
    for ours, exact in zip(results, problem.exact(), strict=True):
        assert_close(ours, exact, 2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "name",
    ["a tile less one", "a tile", "a tile and one", "wide window", "packed, all"],
)
def test_half_precision_is_within_twice_the_error_of_plain_attention(name, dtype):
    IN_HALF[name].assert_half_is_accurate(kernel(IN_HALF[name]), dtype, DEVICE)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.slow
def test_large_scores_do_not_overflow(dtype):
    problem = Problem(70, 70, heads=1, kv_heads=1, causal=True, scale=1e4)
    output, *gradients = problem.solve(kernel(problem), dtype, DEVICE)
    assert_close(output, problem.exact(dtype)[0], 1e-2)
    assert all(np.isfinite(each).all() for each in gradients)


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("power", [10, 22, 29, 30, 31, 100])
def test_the_rounding_of_a_huge_maximum_does_not_reach_the_result(power, sign):
    """The scores are exact, and as close together as float32 allows."""
    rng = np.random.default_rng(0)
    q, k = torch.zeros(2, 1, 1, 40, 16, dtype=torch.float64)
    q[..., 0], v = sign, torch.tensor(rng.normal(size=q.shape))
    k[..., 0] = torch.tensor(2.0**power * (1.37 + rng.permutation(40) / 2**23)).float()
    results = []
    for attend, device, dtype in [
        (kernel(Problem(40, 40)), DEVICE, torch.float32),
        (torch.nn.functional.scaled_dot_product_attention, "cpu", torch.float64),
    ]:
        inputs = [x.detach().to(device, dtype).requires_grad_() for x in (q, k, v)]
        output = attend(*inputs)
        results.append((output, *torch.autograd.grad(output.sum(), inputs[2])))
    (output, d_v), (exact, exact_d_v) = results
    assert_close(output, exact, 1e-4)
    if power != 22:  # there, float32 is too coarse for a logsumexp
        assert_close(d_v / 40, exact_d_v / 40, 1e-4)


@pytest.mark.slow
def test_strided_inputs_and_a_broadcast_gradient_are_read_in_place():
    rng = np.random.default_rng(0)
    packed = torch.tensor(rng.normal(size=(2, 20, 3, 2, 32)), device=DEVICE).float()
    packed.requires_grad_()
    q, k, v = packed[..., ::2].permute(2, 0, 3, 1, 4)
    ours = kernel(Problem(20, 20, causal=True))(q, k, v)
    plain = pytorch.scaled_dot_product_attention(q, k, v, causal=True)
    assert_close(ours, plain, 2e-5)
    gradients = (
        torch.autograd.grad(x.sum(), packed, retain_graph=True)[0]
        for x in (ours, plain)
    )
    assert_close(*gradients, 2e-5)


@pytest.mark.slow
def test_an_encoder_decoder_runs_on_the_kernel_with_holes_in_its_masks():
    config = replace(EVERY_PART, context=80, depth=1, experts=None)
    model = randomized(pytorch, pytorch.build(config), dtype=np.float32).to(DEVICE)
    rng = np.random.default_rng(0)
    source, target = rng.integers(23, size=(2, 70)), rng.integers(23, size=(2, 9))
    masks = {"source_mask": np.arange(70) != [[20], [69]], "target_mask": target > 3}
    expected = model(source, target, **masks).logits
    pytorch.use_kernel(model, "triton")
    assert_close(model(source, target, **masks).logits, expected, 2e-4)


def test_only_tiles_on_an_edge_of_the_window_are_masked():
    x = torch.ones(1, 1, 70, 1)
    mask = flash.self_mask(x, x, True, 41, None)
    assert make_bounds(mask, 16, 8, by_keys=False)[0, 3].tolist() == [1, 3, 6, 8]
    assert make_bounds(mask, 16, 8, by_keys=True)[0, 0].tolist() == [0, 2, 5, 7]


@pytest.fixture
def planned(monkeypatch):
    plans._plan.cache_clear()
    monkeypatch.setattr(plans, "make_bounds", Mock(wraps=make_bounds))
    return plans.make_bounds


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("queries", [9, 2])
@pytest.mark.parametrize("documents", [None, (runs(4, 5),)])
def test_calls_with_one_layout_share_one_plan(planned, queries, documents, inference):
    problem = Problem(queries, 9, heads=1, kv_heads=1, causal=True, documents=documents)
    with torch.inference_mode(inference):
        attend = kernel(problem)  # makes the layout
    inputs = [torch.tensor(x, device=DEVICE).float() for x in problem.arrays()[:3]]
    for _ in range(3):
        assert_close(attend(*inputs), problem.exact()[0], 2e-5)
    assert planned.call_count == 1


@pytest.mark.slow
def test_the_layers_of_a_decoder_share_the_plan_of_each_step(planned):
    model = randomized(pytorch, pytorch.build(CAUSAL), dtype=np.float32).to(DEVICE)
    expected = pytorch.generate(model, [1, 2, 3], max_tokens=3)
    pytorch.use_kernel(model, "triton")
    assert pytorch.generate(model, [1, 2, 3], max_tokens=3) == expected
    assert planned.call_count == 3 and CAUSAL.depth > 1


def assert_the_kernel_sees(mask):
    rng, keys = np.random.default_rng(0), mask.keys.positions.shape[1]
    q, k, v = torch.tensor(rng.normal(size=(3, 1, 1, keys, 16)), device=DEVICE).float()
    inputs = q[:, :, : mask.queries.positions.shape[1]], k, v, mask, None
    assert_close(backends.triton(*inputs), backends.plain(*inputs), 2e-5)


@pytest.mark.parametrize(("span", "inference"), [(0, False), (0, True), (1, False)])
@pytest.mark.parametrize("name", ["positions", "documents"])
def test_a_layout_that_was_changed_in_place_gets_a_new_plan(name, span, inference):
    with torch.inference_mode(inference):
        layout = unpadded_layout(1, 9, torch.device(DEVICE))
        layout = layout if span else replace(layout)
        mask = Mask(layout[4:], layout, causal=True)
        for change in 0, 5, 2:
            if change:
                getattr(layout, name)[:, change:] += 7 * (-1) ** change
            assert_the_kernel_sees(mask)


@pytest.mark.parametrize("inference", [False, True])
def test_a_rolling_cache_never_gets_a_stale_plan(inference):
    with torch.inference_mode(inference):
        cache, x = RollingKVCache(3), torch.zeros(1, 1, 1, 16, device=DEVICE)
        layout = unpadded_layout(1, 6, x.device)
        for step in range(6):
            keys = cache.update(KeyValues(x, x, layout[step : step + 1])).layout
            assert_the_kernel_sees(Mask(layout[3:4], keys, causal=True))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"positions": PositionConfig(kind="alibi")}, "adds a bias"),
        ({"attention": replace(CAUSAL.attention, head_size=130)}, "at most 128"),
    ],
)
def test_what_the_kernel_cannot_do_is_refused(change, cause):
    model = pytorch.build(replace(CAUSAL, **change)).to(DEVICE)
    pytorch.use_kernel(model, "triton")
    with pytest.raises(InputError, match=cause):
        model([[1, 2]])


def test_float64_and_the_cpu_are_obstacles(monkeypatch):
    x = torch.ones(1, 1, 2, 16)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert "float32" in kernels.obstacle(*[x.double()] * 3, None)
    assert "bfloat16" in kernels.obstacle(*[x.bfloat16()] * 3, None)
    monkeypatch.delenv("TRITON_INTERPRET")
    assert "NVIDIA" in kernels.obstacle(x, x, x, None)


@pytest.mark.gpu
@A100_OR_LATER
def test_on_a_gpu_flash_attention_is_the_kernel(monkeypatch):
    monkeypatch.delattr(flash, "Tiled")
    problem = Problem(4099, 4099, dim=128, heads=8, causal=True)
    problem.assert_half_is_accurate(
        lambda *qkv: pytorch.flash_attention(*qkv, causal=True), torch.float16, "cuda"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("card", "shared_kb", "instruction"),
    [(75, 64, None), (80, 99, "mma.sync"), (90, 227, "wgmma")],  # 99: also sm_86 and 89
)
def test_without_a_gpu_the_kernels_compile_and_fit_each_card(
    card, shared_kb, instruction
):
    printed = subprocess.check_output(
        [sys.executable, "-m", "tools.compile_kernels", str(card)],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        cwd=ROOT,
    )
    compiled = [json.loads(line) for line in printed.splitlines()]
    assert len(compiled) >= 9
    for each in compiled:
        assert 0 < each["shared"] <= shared_kb * 1024, each
        if instruction and each["dtype"] != "float32":
            assert each["instruction"] == instruction and each["spilled"] == 0, each


class OnAGpu(torch.Tensor):
    is_cuda = True


@pytest.fixture
def attend_on(monkeypatch):
    """Run flash twice on a stand-in for a card. The kernel itself is a mock."""
    from minitransformer.pytorch.kernels import probe

    problem = Problem(5, 5, causal=True)
    inputs = [torch.tensor(x).float().as_subclass(OnAGpu) for x in problem.arrays()[:3]]
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    exact = torch.tensor(problem.exact()[0])
    monkeypatch.setattr(kernels, "attention", Mock(return_value=exact))
    monkeypatch.setattr(probe, "empty_kernel", {(1,): Mock()})

    def attend(capability, by_name=False):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        for _ in range(2):
            if by_name:
                backends.triton(
                    *inputs, flash.self_mask(*inputs[:2], True, None, None), None
                )
            else:
                output = pytorch.flash_attention(*inputs, causal=True)
                assert_close(output, exact, 2e-5)
        return "kernel" if kernels.attention.called else "tiles"

    attend.launch = probe.empty_kernel[(1,)]
    probe.failure.cache_clear()
    kernels._warn_once.cache_clear()
    yield attend
    probe.failure.cache_clear()
    kernels._warn_once.cache_clear()


def test_without_a_gpu_a_working_machine_gets_the_kernel(attend_on, caplog):
    assert attend_on((8, 0)) == "kernel"
    assert not caplog.messages and attend_on.launch.call_count == 1


def test_without_a_gpu_a_t4_gets_tiles_unless_the_kernel_is_named(attend_on, caplog):
    assert attend_on((7, 5)) == "tiles"
    assert attend_on((7, 5), by_name=True) == "kernel"
    assert len(caplog.messages) == 1 and "no tensor cores" in caplog.text


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PATH", "", "Failed to find C compiler"),
        ("CC", "no-such-compiler", "No such file.*no-such-compiler"),
        ("CC", "false", "Python's headers, and false failed"),
    ],
)
def test_without_a_gpu_or_a_compiler_flash_says_so_once(
    attend_on, monkeypatch, caplog, variable, value, cause
):
    """These exceptions are real: Triton does try to build."""
    from triton.runtime import build

    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    if hasattr(build, "_find_compiler"):  # later versions remember the compiler
        monkeypatch.setattr(build, "_find_compiler", build._find_compiler.__wrapped__)
    assert attend_on((9, 0)) == "tiles"
    assert len(caplog.messages) == 1 and re.search(cause, caplog.text)
    with pytest.raises(InputError, match=f"triton kernel needs a C compiler.*{cause}"):
        attend_on((9, 0), by_name=True)


@pytest.mark.slow
def test_without_a_gpu_the_real_probe_reports_the_missing_driver():
    code = "from minitransformer.pytorch.kernels import probe; print(probe.failure(-1))"
    hidden = {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | hidden, cwd=ROOT, text=True
    )
    assert printed.startswith("cannot be compiled here (0 active drivers")


def test_without_a_gpu_a_lack_of_memory_and_our_own_faults_are_raised(
    attend_on, caplog
):
    attend_on.launch.side_effect = RuntimeError("Triton Error [CUDA]: out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        attend_on((9, 0))
    attend_on.launch.side_effect = None
    kernels.attention.side_effect = RuntimeError("a fault in the kernel")
    with pytest.raises(RuntimeError, match="a fault in the kernel"):
        attend_on((9, 0))
    assert not caplog.messages


# 24 rows are no power of two, so that shape fails.
TINY = gpu.Setup(
    (9, 0), "cpu", 32, 64, (64,), (32,), (Shape(16, 16, 4, 1), Shape(24, 16, 4, 1)), 1
)


@pytest.mark.slow
def test_without_a_gpu_the_benchmark_runs_under_the_interpreter(monkeypatch, capsys):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert not gpu.everything(TINY, [__file__, "-k", "edge_of_the_window or obstacles"])
    printed = capsys.readouterr().out
    assert "2 tests, in 1 processes" in printed and "2 passed" in printed
    assert (
        len(re.findall(r"\(24, 16, 4, 1\) +FAILED", printed))
        == printed.count("FAILED")
        == 3
    )
    (row,) = re.findall(r'\("H100", 64\): .*', printed)
    fastest = eval(f"{{{row}}}", {"Shape": Shape, "Shapes": Shapes})["H100", 64]
    for shape, part in zip(fastest, printed.split("present one)")[1:], strict=True):
        rates = dict(re.findall(r"    (\([\d, ]+\)) +(\d\S*)", part))
        assert len(rates) == 2
        assert float(rates[str(tuple(shape))]) == max(map(float, rates.values()))
    # On a CPU, PyTorch has a flash back end but no cuDNN.
    assert len(re.findall(r"\| +\d\S* +\d\S* +- +\d", printed)) == 4


@pytest.mark.slow
@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_without_a_gpu_the_benchmark_stops_at_its_deadlines(
    monkeypatch, capsys, capability
):
    monkeypatch.setattr(gpu, "DEADLINES", dict.fromkeys(gpu.DEADLINES, 0))
    assert not gpu.everything(replace(TINY, capability=capability))
    printed = capsys.readouterr().out
    # The tests, each row of the table, and three shapes for each of three kernels.
    assert printed.count(gpu.LATE) == 1 + 2 + (9 if capability == (9, 0) else 0)
    assert list(gpu.until(time.monotonic() + 1, time.sleep, [(3600,)])) == [gpu.LATE]
    assert not multiprocessing.active_children()


def test_without_a_gpu_the_benchmark_fails_if_a_test_does(monkeypatch, capsys):
    runs = [(True, "tests/a.py::test_a\n1 test"), (False, "assert 0\n1 failed")]
    monkeypatch.setattr(gpu, "pytest", Mock(side_effect=runs))
    assert not gpu.run_tests(TINY, 0, []) and "assert 0" in capsys.readouterr().out


def test_without_a_gpu_a_trial_skips_large_shapes_and_catches_wrong_ones(monkeypatch):
    from triton import OutOfResources

    job = TINY, 64, "keys", Shape(128, 128, 8, 3), False
    monkeypatch.setattr(gpu, "ours", Mock(side_effect=OutOfResources(2, 1, "shared")))
    assert gpu.trial(*job) == gpu.TOO_LARGE
    monkeypatch.setattr(gpu, "ours", lambda q, k, v, is_causal: q + k + v)
    with pytest.raises(AssertionError, match="is wrong by"):
        gpu.trial(*job)


def test_without_a_gpu_the_benchmark_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="^This benchmark needs an NVIDIA GPU.*none.$"):
        gpu.main()
