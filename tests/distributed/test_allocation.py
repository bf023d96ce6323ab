"""What a run takes of a machine that it shares. No Ray."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from distsearch.distributed.allocation import Allocation, own_allocation
from distsearch.distributed.driver import _size
from distsearch.runs.job import load_job

GB = 2**30


@pytest.mark.parametrize(
    ("variables", "allocation"),
    [
        ({"SLURM_MEM_PER_NODE": "4096"}, Allocation(1, 2.5 * GB, 0)),
        ({"SLURM_MEM_PER_CPU": "2048", "CUDA_VISIBLE_DEVICES": "2,3"}, Allocation(1, 0.5 * GB, None)),
        (
            {"SLURM_MEM_PER_GPU": "4096", "SLURM_GPUS_ON_NODE": "2", "CUDA_VISIBLE_DEVICES": "0,1"},
            Allocation(1, 6.5 * GB, None),
        ),
        ({"SLURM_MEM_PER_NODE": "0"}, Allocation(1, None, 0)),  # all of the node's
    ],
)
def test_slurms_variables_narrow_the_machine(monkeypatch, variables, allocation):
    monkeypatch.setattr(os, "environ", variables | {"SLURM_CPUS_ON_NODE": "1"})
    assert own_allocation() == allocation


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="it needs taskset and two cores")
def test_taskset_narrows_it_too():
    script = "from distsearch.distributed.allocation import *; print(own_allocation().cpus)"
    command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True) == "1\n"


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a PyTorch that cannot use a GPU")
def test_a_local_gpu_that_pytorch_cannot_use_is_left_with_a_warning(caplog):
    caplog.set_level("INFO")
    job = load_job({"output": "o", "setups": {"a": {"model": "m", "source": "s"}}})
    backlog = SimpleNamespace(total=100, may_split=False)
    sizing = _size(job, [{"CPU": 8, "GPU": 1, "memory": 64 * GB}], model_bytes=GB, backlog=backlog, local=True)
    assert (sizing.count, sizing.gpus, sizing.tuning.device) == (8, 0, "cpu")
    assert caplog.messages[0].startswith(f"this machine's GPU stays unused: PyTorch {torch.__version__}")
    assert caplog.messages[1].endswith("with 1 CPU thread(s) each")
