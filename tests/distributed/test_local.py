"""With no cluster at hand: the Ray instance that a run starts for itself."""

import ipaddress
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from distsearch.runs.annotations import read_annotations
from distsearch.runs.reader import Run
from tests.checkpoints import save_checkpoint
from tests.distributed.checks import expected, finish, plainly_read, stored_count
from tests.program import distsearch
from tests.services import ROOT, Child, eventually, running
from tests.synthetic import read_journal, write_program


def test_a_run_and_its_extension_equal_one_process(tmp_path, environment, start, write_job):
    save_checkpoint(tmp_path / "model", "t5")
    job = write_job(["a b c", "", "d e", "h", "g f a b", "c c"], model="model", max_length=6, pool_mb=8)

    small = ["--first=4", "--exact=1,5", "--draws=4", "--budget=2", "--workers=1"]
    finish(start(environment, job, *small, module="distsearch"))
    assert "budget" in Run(str(tmp_path / "run")).index()["status"].to_pylist()
    wider = ["--beams=1,2,3", "--exact=1,5", "--draws=4,20", "--mbr"]
    output = finish(start(environment, job, *wider, "--workers=2", module="distsearch"))
    assert "Modes proven: 5 of 5 (100.0%)" in output and "1 skipped" in output
    assert output.count("searching on the CPU of") == 1

    flags = [*wider, "--max-length=6", "--pool-mb=8", "--json"]
    alone = distsearch("search", "--model", tmp_path / "model", "--source", tmp_path / "source.txt", *flags)

    def reproducible(ended):
        return [
            [row[name] for name in ("line", "source", "search", "size", "status", "floor", "capped")]
            + [(found["token_ids"], found["count"]) for found in row["hypotheses"]]
            for row in ended.objects
        ]

    assert reproducible(distsearch("export", tmp_path / "run")) == reproducible(alone)
    assert len(plainly_read(tmp_path / "run")) == 6 * 9
    assert "Nothing to search" in finish(start(environment, job, module="distsearch"))

    finish(start(environment, job, "--attention", "--workers=1", module="distsearch"))
    run = Run(str(tmp_path / "run"))
    attended, beams = (list(run.records("a", search, 3)) for search in ("attention", "beam"))  # the nearest to 4
    assert [(one.status, [h.token_ids for h in one.hypotheses]) for one in attended] == [
        (one.status, [h.token_ids for h in one.hypotheses[:1]]) for one in beams
    ]
    assert np.shape(attended[0].attention.weights) == (2, len(beams[0].hypotheses[0].token_ids), 4)
    notes = read_annotations(run.storage, "a")
    assert notes.subwords == {1: 3, 2: 0, 3: 2, 4: 1, 5: 4, 6: 2} and sorted(notes.links) == [1, 3, 4, 5, 6]
    assert "Nothing to search" in finish(start(environment, job, "--attention", module="distsearch"))


@pytest.fixture
def bare(environment):
    """The product must arrange all but the private home by itself. That stays, so that a fault here asks nobody."""
    return {name: value for name, value in environment.items() if not name.startswith("RAY_") or "nice" in name}


def assert_private(family, environment):
    servers = [process for process in family if process.name() in ("gcs_server", "raylet")]
    assert len(servers) == 2
    for server in servers:
        assert server.environ()["RAY_AUTH_MODE"] == "token"
        assert server.environ()["HOME"] != environment["HOME"]
        assert Path(server.environ()["HOME"], "ray_bootstrap_config.yaml").exists()
    pids = {process.pid for process in family}
    sockets = [found for found in psutil.net_connections("inet") if found.pid in pids]
    addresses = {ipaddress.ip_address(end.ip) for found in sockets for end in (found.laddr, found.raddr) if end}
    assert addresses
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses), addresses


def test_local_ray_is_private_and_ctrl_c_saves_the_work(tmp_path, bare, start, write_job):
    sources = [0, "0.3 warn", 0.3, 600]
    driver = start(bare, write_job(sources), "--workers=1")
    eventually(lambda: len(read_journal(tmp_path / "journal", "done")) == 3)

    family = driver.family()
    assert_private(family, bare)

    os.killpg(driver.process.pid, signal.SIGINT)  # as a terminal does
    output = finish(driver, 130)
    assert "run the same command to resume" in output and output.count("warning: on a worker: a slower path") == 1
    eventually(lambda: not any(map(running, family)), 30)
    assert list(Run(str(tmp_path / "run")).records()) == expected(sources[:3])
    assert not list((tmp_path / "run" / "lease").iterdir())


def test_a_killed_driver_leaves_no_process(tmp_path, environment, start, write_job):
    driver = start(environment, write_job([600]))
    eventually(lambda: read_journal(tmp_path / "journal", "add"))
    family, helpers = driver.family(), driver.titled("ray::")
    assert any("Agent" in process.name() for process in helpers)
    try:
        for process in helpers:
            process.suspend()  # so that none of them can end by itself, however long we wait
        driver.process.kill()
        eventually(lambda: not any(map(running, family)))
    finally:
        for process in filter(running, family):
            process.kill()


@pytest.mark.parametrize("server", ["raylet", "gcs_server"])
def test_the_loss_of_ray_ends_the_run_with_its_cause(tmp_path, environment, start, write_job, server):
    driver = start(environment, write_job([0, 600]), "--workers=1")
    eventually(lambda: stored_count(tmp_path / "run"))
    family = driver.family()
    next(process for process in family if process.name() == server).kill()
    (error,) = re.findall("^error: .*", finish(driver, 2), re.MULTILINE)
    assert f"Ray's {server} was killed" in error and "run the job again to resume" in error
    logs = Path(re.search(r"see (\S+)\)", error)[1])
    assert (logs / f"{server}.out").exists()
    shutil.rmtree(logs.parents[2])
    eventually(lambda: not any(map(running, family)))
    assert plainly_read(tmp_path / "run") == expected([0])
    assert not list((tmp_path / "run" / "lease").iterdir())


def test_a_slurm_job_keeps_to_its_share_and_stores_its_work_at_the_time_limit(tmp_path, environment, write_job):
    """The batch script with the variables that Slurm sets. benchmarks/slurm.py runs it under Slurm itself."""
    programs, journal, scratch = write_program(tmp_path), tmp_path / "journal", tmp_path / ("long" * 30)
    (programs / "scontrol").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n')
    (programs / "scontrol").chmod(0o755)
    scratch.mkdir()
    (scratch / "ray").write_text("another user's")
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "1", "SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_NODE": "8000"}
    variables = environment | slurm | {"TMPDIR": str(scratch), "SYNTHETIC_JOURNAL": str(journal)}
    variables["PATH"] = f"{programs}:{variables['PATH']}"
    sources = [0, 0.3, 0.3, 600]
    with Child(["bash", ROOT / "cluster/slurm.sbatch", write_job(sources)], variables, tmp_path / "log") as job:
        eventually(lambda: len(read_journal(journal, "done")) == 3)
        (raylet,) = (process for process in job.family() if process.name() == "raylet")
        resources = next(flag for flag in raylet.cmdline() if flag.startswith("--static_resource_list="))
        assert ",CPU,1," in resources and f",memory,{(8000 - 1536) * 2**20}," in resources
        folder = Path(raylet.environ()["RAY_TMPDIR"])
        for process in job.family():  # as Slurm does unless it is told to signal the script alone
            process.send_signal(signal.SIGUSR1)
        assert "by 1 worker(s) on this machine, with 1 CPU thread(s)" in finish(job, 130)
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    assert plainly_read(tmp_path / "run") == expected(sources[:3])
    assert not folder.exists()


FROM_PYTHON = """
import logging, os, sys
import ray  # as another library may, and before any setting of ours
import distsearch
logging.basicConfig(level="INFO", format="%(name)s says: %(message)s")
try:
    distsearch.run_job(sys.argv[1], workers=1)
except KeyboardInterrupt:
    assert "RAY_AUTH_TOKEN" not in os.environ and not ray.is_initialized()
    sys.exit(7)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_from_python_is_private_and_ends_with_its_caller(tmp_path, bare, write_job, ending):
    save_checkpoint(tmp_path / "model", "t5")
    job = write_job(["a b"], model="model", min_length=60, max_length=64, exact=[10_000], budget=10**8, pool_mb=8)
    with Child([sys.executable, "-c", FROM_PYTHON, job], bare, tmp_path / "log") as caller:
        eventually(lambda: caller.titled("ray::WorkerActor") or caller.process.poll() is not None)
        family = caller.family()
        assert_private(family, bare)
        os.killpg(caller.process.pid, ending)
        output = finish(caller, 7 if ending == signal.SIGINT else -ending)
        eventually(lambda: not any(map(running, family)))
    assert "distsearch.distributed.driver says: 1 sentence(s) to search" in output
    assert not list((tmp_path / "run" / "lease").iterdir())
