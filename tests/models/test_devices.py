"""The GPU path, as far as it can be tried without a GPU."""

import gc
import subprocess
import sys
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import distsearch
from distsearch.models import Checkpoint
from distsearch.models.fast import attention, pooled, seats
from distsearch.models.weights.devices import place
from distsearch.records import Decoding, Searches, Task, Tuning, UserError
from distsearch.search import engine as engine_module
from distsearch.search.engine import Engine
from tests import simulated_device
from tests.architectures import tiny_model
from tests.checkpoints import random_model, tokenizer_for
from tests.models.reference import search

GPU = torch.cuda.is_available()
SOURCES = ["a b c", "h g f e d", "b"]


def built(name):
    return random_model(name) if name in ("t5", "bart", "gemma2") else tiny_model(name)


def lists(records):
    return {
        record.key: [(h.token_ids, pytest.approx(h.logprob, abs=1e-4)) for h in record.hypotheses] for record in records
    }


def tasks(**searches):
    lines = enumerate(SOURCES, 1)
    return [
        Task(line=n, source=text, searches=Searches(**searches), fields={"reference": text[0]}) for n, text in lines
    ]


def engine_on(model, decoding):
    checkpoint = Checkpoint(model, tokenizer_for("", model), "float32")
    assert checkpoint.is_fast
    return Engine(checkpoint.bind(decoding), decoding, Tuning(batch_size=16), slots=300, overlap=True)


@pytest.mark.parametrize(("name", "count"), [("t5", 1), ("bart", 2), ("gpt_oss", 2), ("qwen3_next", 2)])
def test_simulated_devices_give_the_lists_of_the_cpu_and_are_never_waited_for(name, count, monkeypatch):
    monkeypatch.setattr("distsearch.models.checkpoint.check_greedy", lambda *_: None)  # `generate` is not on trial
    monkeypatch.setattr(seats, "GPU_GROUP_COST", 6)  # so that some steps have dense groups
    decoding = Decoding(prompt="c d ", max_length=3, pattern=None if count == 1 else "[a-c ]*")
    work = tasks(beams=[3], exact=[2], draws=[3] * (count == 1), probability=count > 1)[:2]
    expected = lists(engine_on(built(name), decoding).run(work))
    model, devices = built(name), [simulated_device.device(number) for number in range(count)]
    with simulated_device.simulated() as simulation:
        engine = engine_on(place(model, devices), decoding)
        assert (
            {weight.device for weight in model.parameters()} == set(engine._model.slot_cost.by_device) == set(devices)
        )
        list(engine.run(tasks(beams=[1], draws=[1] * (count == 1))[:1]))  # the first step also sends tables that last
        simulation.waits.clear()
        found = lists(engine.run(work))
    assert len(found) == 6 and found == expected
    assert simulation.waits == []


def test_the_simulation_is_strict():
    with simulated_device.simulated() as simulation:
        one, other = (torch.zeros(2, device=simulated_device.device(number)) for number in range(2))
        for stranger in other, torch.zeros(2):
            with pytest.raises(RuntimeError, match="mixes"):
                one + stranger
        assert not one.any() and not len(one[one > 0]) and one.tolist() == [0, 0]
    assert len(simulation.waits) == 3


def test_more_devices_than_layers_are_refused():
    with pytest.raises(UserError, match="too few layers"):
        place(random_model("llama"), [simulated_device.device(number) for number in range(4)])


class Exhaustion(TorchDispatchMode):
    """Each place in the code that makes a tensor fails the first time that it is reached, with each kind of error."""

    ERRORS = (
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("Triton Error [CUDA]: out of memory"),
    )

    def __init__(self):
        super().__init__()
        self.failed = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        frame = sys._getframe(1)
        while "/torch/" in frame.f_code.co_filename:
            frame = frame.f_back
        site = frame.f_code, frame.f_lasti, operation
        if not operation.is_view and site not in self.failed:
            self.failed.add(site)
            raise self.ERRORS[len(self.failed) % 3].with_traceback(None)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["t5", "jamba"])
def test_running_out_of_memory_anywhere_changes_no_result(name):
    decoding = Decoding(max_length=3, pattern="[a-e ]*{reference}")
    work = tasks(beams=[2], exact=[3], probability=True)
    expected, engine, found = lists(engine_on(built(name), decoding).run(work)), engine_on(built(name), decoding), []
    with Exhaustion() as exhaustion:
        for task in work:
            engine.add(task)
            while engine.busy:
                engine.batch_size = 16
                found += engine.step()
    assert len(found) == 9 and lists(found) == expected
    assert {"set", "_step", "_append", "launch"} <= {code.co_name for code, _, _ in exhaustion.failed}


def test_a_halved_batch_halves_the_encoders_too_is_logged_and_grows_again(monkeypatch, caplog):
    monkeypatch.setattr(engine_module, "FIRST_PATIENCE", 2)
    model, sizes = random_model("t5"), []

    def limit(_, __, inputs):
        if inputs["input_ids"].numel() > 24 and sizes.count(16) == 1:
            raise torch.OutOfMemoryError

    engine = engine_on(model, Decoding(min_length=12, max_length=12))
    model.encoder.register_forward_pre_hook(limit, with_kwargs=True)
    for line, word in enumerate("abcdefgh", 1):
        engine.add(Task(line=line, source=f"a b c d {word}", searches=Searches(beams=[1])))
    while engine.busy:
        sizes.append(engine.batch_size)
        engine.step()
    assert sizes[:3] == [16, 8, 4] and sizes[-1] == 16
    assert "ran out of memory, so batches have 4 rows" in caplog.text


def test_discarded_engines_free_their_pools_at_once(monkeypatch):
    pools, make = weakref.WeakSet(), pooled.Pool.__init__
    monkeypatch.setattr(pooled.Pool, "__init__", lambda *args, **more: pools.add(args[0]) or make(*args, **more))
    model = random_model("llama")
    searcher = distsearch.wrap_model(model, tokenizer_for("llama", model), max_length=3, pool_mb=1)
    gc.disable()
    try:
        for _ in range(3):
            model.lm_head.weight.data.mul_(1.1)
            searcher.search(["a b"])
            assert len(pools) == 1
        del searcher
        assert not pools
    finally:
        gc.enable()


def test_products_and_convolutions_are_exact_inside_and_the_callers_switches_come_back():
    model, seen = random_model("llama"), set()
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    model.model.norm.register_forward_hook(lambda *_: seen.update(switch.fp32_precision for switch in switches))
    torch.set_float32_matmul_precision("medium")
    try:
        distsearch.wrap_model(model, tokenizer_for("llama", model), max_length=3, pool_mb=1).search(["a"])
        # These raise if the two sets of switches disagree.
        assert torch.get_float32_matmul_precision() == "medium" and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {"ieee"}


COMPILE = """
import itertools, torch, triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type
from distsearch.models.fast import attention, triton_attention

kernel, launches = triton_attention._attend, []
class Recorder:
    def __getitem__(self, grid):
        return lambda *values, num_warps, **constants: launches.append((values, constants, num_warps))
triton_attention._attend = Recorder()
rows, store = torch.ones(2, dtype=torch.long), attention.Store(torch.zeros(2, 9, 96), torch.zeros(2, 9, 64))
plain = torch.zeros(2, 5, dtype=torch.int32), rows, store.keys.shape, 4, 0.1
halves = attention.Store(*(table.bfloat16() for table in store))
triton_attention.fused(attention.Spans(*plain, torch.zeros(4, 9)))(torch.zeros(2, 4, 96), store)
triton_attention.fused(attention.Spans(*plain, None, 30.0, rows))(torch.zeros(2, 4, 96), halves, torch.zeros(2, 4))
for (values, constants, warps), chip in itertools.product(launches, (80, 90)):
    signature = dict(zip(kernel.arg_names, map(mangle_type, values))) | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", chip, 32), options={"num_warps": warps})
    print(chip, f".target sm_{chip}" in compiled.asm["ptx"] and len(compiled.asm["cubin"]) > 0)
"""


def test_the_triton_kernel_compiles_for_a100_and_h100(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    result = subprocess.run([sys.executable, "-c", COMPILE], capture_output=True, text=True)
    assert result.stdout.split() == ["80", "True", "90", "True"] * 2, result.stderr


@pytest.mark.skipif(not GPU, reason="needs a GPU")
@pytest.mark.parametrize("name", ["t5", "bart", "gemma2", "llama", "gpt_oss", "deepseek_v3", "qwen3_next"])
@pytest.mark.parametrize("count", [1, 2])
def test_real_gpus_give_the_lists_of_the_cpu(name, count):
    if count > torch.cuda.device_count():
        pytest.skip("needs two GPUs")
    found = []
    for devices in [torch.device("cpu")], [torch.device("cuda", number) for number in range(count)]:
        model = place(built(name), devices)
        checkpoint = Checkpoint(model, tokenizer_for("", model), "float32")
        found.append(lists(search(checkpoint, SOURCES, Decoding(max_length=6), beams=[1, 50], exact=[20]).values()))
    assert checkpoint.is_fast and checkpoint.path.attention is not attention.gathered
    assert found[0] == found[1]
