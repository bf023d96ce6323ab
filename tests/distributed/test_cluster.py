"""Runs on a standing Ray head with token authentication, with real MinIO behind it."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from distsearch.audit.status import read_status
from distsearch.runs.reader import Run
from distsearch.runs.saved_walks import list_walks, read_walks
from distsearch.runs.storage import Storage
from tests.checkpoints import save_checkpoint
from tests.distributed.checks import expected, finish, plainly_read, stored_count
from tests.services import Child, eventually, program, running
from tests.synthetic import read_journal


def ray_job(cluster, tmp_path, action, *arguments, **changes):
    command = [program("ray"), "job", action, f"--address={cluster.job_server}", *arguments]
    environment = {name: value for name, value in cluster.driver_environment.items() if name != "RAY_ADDRESS"}
    return Child(command, environment | changes, tmp_path / f"job-{time.time_ns()}.log", cwd=tmp_path)


def test_a_submitted_job_takes_its_model_and_source_from_s3_and_writes_there(cluster, tmp_path, s3):
    save_checkpoint(tmp_path / "model", "t5")
    for path in (tmp_path / "model").iterdir():
        Storage(s3).write(f"model/{path.name}", path.read_bytes())
    Storage(s3).write("source.txt", b"a b\nc d e\nf\n")
    upload = tmp_path / "upload"
    upload.mkdir()
    (upload / "reference.txt").write_text("b\nc\nd\n")
    setup = {"model": f"{s3}/model", "source": f"{s3}/source.txt", "references": ["reference.txt"]}
    job = {"output": "run", "setups": {"a": setup}, "search": {"exact": [2], "max_length": 5, "pool_mb": 8}}
    (upload / "job.yaml").write_text(json.dumps(job))
    cache = json.dumps({"env_vars": {"HF_ASSETS_CACHE": str(tmp_path / "cache")}})
    submit = ["submit", "--working-dir=upload", f"--runtime-env-json={cache}", "--", "distsearch", "run", "job.yaml"]

    with ray_job(cluster, tmp_path, *submit, RAY_AUTH_TOKEN="not-the-token") as refused:
        assert refused.process.wait(120) != 0
        assert "Authentication" in refused.output
    with ray_job(cluster, tmp_path, *submit) as doomed:
        assert "working directory, which Ray deletes" in finish(doomed, 1)
    with ray_job(cluster, tmp_path, *submit, f"--output={s3}/run") as submitted:
        assert "Modes proven: 3 of 3" in finish(submitted)

    assert [(row.line, row.status, len(row.hypotheses)) for row in plainly_read(f"{s3}/run")] == [
        (line, "proven", 2) for line in (1, 2, 3)
    ]
    assert Run(f"{s3}/run").test_set("a").references == [["b", "c", "d"]]
    assert len(list((tmp_path / "cache").rglob("model.safetensors"))) == 1
    secret = cluster.driver_environment["AWS_SECRET_ACCESS_KEY"]
    assert secret not in submitted.output + Storage(s3).read("run/manifest.json").decode()


def test_a_running_job_can_be_watched_not_doubled_and_stopped(cluster, tmp_path, s3, write_job, start):
    sources = [0, 0.2, 0.2, 600]
    job, journal = write_job(sources, output=s3), tmp_path / "journal"
    settings = json.dumps({"env_vars": {"SYNTHETIC_JOURNAL": str(journal)}})
    entrypoint = [sys.executable, "-m", "tests.synthetic", "run", job, "--workers=1"]
    with ray_job(cluster, tmp_path, "submit", "--submission-id=s", f"--runtime-env-json={settings}", "--", *entrypoint):
        eventually(lambda: stored_count(s3) == 9)
        status = read_status(Run(s3))
        assert (status.state, status.setups["a"].finished) == ("running", 3)
        command = [program("distsearch"), "export", s3, "--format=text", "--beam=2"]
        exported = subprocess.run(command, capture_output=True, text=True, check=True)
        assert exported.stdout == "output 0 of 1\noutput 0 of 2\noutput 0 of 3\n\n"
        assert "another driver is running" in finish(start(cluster.driver_environment, job), 2)

        processes = [psutil.Process(status.driver["pid"]), psutil.Process(read_journal(journal, "load")[0][1])]
        with ray_job(cluster, tmp_path, "stop", "s") as stopper:
            finish(stopper)
    eventually(lambda: not any(map(running, processes)))
    assert read_status(Run(s3)).state == "stopped"
    assert list(Run(s3).records()) == expected(sources[:3])


def test_running_again_computes_only_what_is_missing(cluster, tmp_path, write_job, start):
    job, journal = write_job([0] * 6, first=4, budget=25), tmp_path / "journal"
    finish(start(cluster.driver_environment, job))
    journal.unlink()
    job = write_job([0] * 6, setups={"a": "sleeper", "b": "other", "c": "sleeper"}, first=5, budget=99, beams=[1, 3])
    finish(start(cluster.driver_environment, job, "--workers=1"))

    tasks = [" ".join(words) for _, _, words in read_journal(journal, "add")]
    assert tasks[:5] == [  # setup, line, seeds, searches
        "a 1 0 beam-3",
        "a 2 0 beam-3",
        "a 3 1 beam-3 exact-1",
        "a 4 1 beam-3 exact-1",
        "a 5 0 beam-1 beam-3 exact-1",
    ]
    assert [words[0] for _, _, words in read_journal(journal, "load")] == ["sleeper", "sleeper", "other"]
    records = plainly_read(tmp_path / "run")
    assert len(records) == len({record.key for record in records}) == 3 * 5 * 3 + 4
    assert [(r.status, r.budget) for r in records if (r.setup, r.search) == ("a", "exact")] == [
        ("proven", budget) for budget in (25, 25, 99, 99, 99)
    ]


def test_a_hard_sentence_is_split_and_survives_a_death_a_stop_and_its_budget(cluster, tmp_path, s3, write_job, start):
    job, journal = write_job(["600 split"], output=s3, beams=[], device="cpu"), tmp_path / "journal"
    store = Storage(s3)

    def stored_states():
        return [walk.states[1] for question in list_walks(store) for walk in read_walks(store, question)]

    def working():
        return list(dict.fromkeys(pid for _, pid, _ in read_journal(journal, "add")))

    driver = start(cluster.driver_environment, job, "--workers=2")
    eventually(lambda: len(working()) == 2)
    psutil.Process(working()[0]).kill()
    eventually(lambda: len(working()) == 3)
    time.sleep(1)
    driver.process.send_signal(signal.SIGINT)
    finish(driver, 130)
    (states,) = stored_states()
    assert states > 100 and stored_count(s3) == 0
    assert (status := read_status(Run(s3)).setups["a"]).saved_searches == 1 and status.saved_states == states

    finish(start(cluster.driver_environment, job, "--workers=2", f"--budget={states + 800}"))
    (record,) = plainly_read(s3)
    assert (record.status, record.states, record.floor_estimate) == ("budget", states + 800, 60_000)
    assert stored_states() == [record.states]

    Path(f"{journal}.hurry").touch()
    assert "warning" not in finish(start(cluster.driver_environment, job))
    (record,) = plainly_read(s3)
    assert (record.status, record.states, record.floor) == ("proven", 60_000, 60_000)
    assert not store.list("walks")


def test_sentences_that_kill_workers_fail_alone(cluster, tmp_path, write_job, start):
    sources = [0, "0 exit", 0, 0, "0 raise", 0, 0, 0]
    assert "2 failed" in finish(start(cluster.driver_environment, write_job(sources)), 1)
    records = plainly_read(tmp_path / "run")
    assert [r for r in records if r.status != "failed"] == [r for r in expected(sources) if r.line not in (2, 5)]
    reasons = {r.line: r.reason for r in records if r.status == "failed"}
    assert "killed or crashed" in reasons[2] and "RuntimeError: this sentence breaks the engine" in reasons[5]
    assert read_status(Run(str(tmp_path / "run"))).state == "failed"


def test_frozen_and_hung_actors_are_replaced_but_a_long_step_is_left_alone(cluster, tmp_path, write_job, start):
    sources, journal = [600, "0 hang", "12 spin", 0], tmp_path / "journal"
    job = write_job(sources, device="cpu")
    driver = start(cluster.driver_environment | {"SYNTHETIC_SEATS": "1"}, job, "--workers=1", "--worker-timeout=6")
    worker = psutil.Process(eventually(lambda: read_journal(journal, "add"))[0][1])
    worker.suspend()
    Path(f"{journal}.hurry").touch()
    (reducer,) = eventually(lambda: cluster.host.titled("ray::Reducer"))
    eventually(lambda: read_journal(journal, "hang"))
    reducer.suspend()
    Path(f"{journal}.hurry").unlink()

    output = finish(driver)
    causes = re.findall(r"a worker died \((.*)\); it held [1-9]", output)  # on a busy machine, a start may fail too
    assert causes == ["it did not answer for 6 s", "it hung while searching"]
    assert "the reducer stopped answering" in output and "Modes proven: 4 of 4" in output
    assert plainly_read(tmp_path / "run") == expected(sources)
    eventually(lambda: not running(worker) and not running(reducer))


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a PyTorch that cannot use a GPU")
def test_a_worker_that_cannot_use_its_gpu_is_an_error(cluster, tmp_path, write_job, start):
    save_checkpoint(tmp_path / "model", "t5")
    job = write_job(["a b"], model="model", max_length=4, pool_mb=8)
    with cluster.add_node(num_cpus=1, num_gpus=1):
        output = finish(start(cluster.driver_environment, job, module="distsearch"), 2)
    assert f"error: a worker cannot use its GPU: PyTorch {torch.__version__}" in output
    assert stored_count(tmp_path / "run") == 0


def test_gpu_nodes_join_and_one_is_lost(cluster, tmp_path, s3, write_job, start):
    sources, journal = [0] * 4 + [600] * 12, tmp_path / "journal"

    def workers():
        return {pid: words[1] for _, pid, words in read_journal(journal, "load")}

    cluster.add_node(num_cpus=1, num_gpus=1).kill()  # Ray goes on sending workers there for some seconds
    with cluster.add_node(num_cpus=2, num_gpus=2) as doomed:
        driver = start(cluster.driver_environment, write_job(sources, output=s3))
        eventually(lambda: len(workers()) == 2)
        assert sorted(workers().values()) == ["0", "1"]
        assert workers().keys() <= {process.pid for process in doomed.family()}
        with cluster.add_node(num_cpus=2, num_gpus=1) as late:
            eventually(lambda: len({pid for _, pid, _ in read_journal(journal, "add")}) == 3)
            doomed.kill()
            (tmp_path / "journal.hurry").touch()
            late_workers = workers().keys() & {process.pid for process in late.family()}
            assert set(re.findall(r"a worker died \((.*)\);", finish(driver))) == {"its node was lost"}
    assert late_workers <= {pid for _, pid, _ in read_journal(journal, "done")}
    assert plainly_read(s3) == expected(sources)


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("sleeper", ["--threads=64", "--placement-timeout=1"], "no worker could be placed in 1 s: each needs 64 CPU"),
        ("unloadable", [], "workers keep dying as they start"),
    ],
)
def test_workers_that_never_start_are_an_error(cluster, write_job, start, model, flags, message):
    job = write_job([0], model=model, device="cpu")
    assert message in finish(start(cluster.driver_environment, job, *flags), 2)


def test_an_output_that_a_node_cannot_reach_is_an_error(cluster, s3, write_job, start):
    with cluster.add_node(num_gpus=1, env_vars={"AWS_SECRET_ACCESS_KEY": "out-of-date"}):
        driver = start(cluster.driver_environment, write_job([0], output=s3), "--gpus-per-worker=0.5")
        assert re.search(rf"error: cannot use {s3}.* \(on node ", finish(driver, 2))


def test_a_storage_outage_is_waited_out_for_the_stated_time(cluster, minio, tmp_path, s3, write_job, start):
    sources = [0.3] * 400
    job = write_job(sources, output=s3, device="cpu")

    def outage(driver, until):
        before = stored_count(s3)
        eventually(lambda: stored_count(s3) > before)
        minio.stop()
        try:
            return until(driver)
        finally:
            minio.start()

    impatient = start(cluster.driver_environment, job, "--storage-timeout=1", "--workers=1")
    assert f"error: cannot reach {s3}" in outage(impatient, lambda driver: finish(driver, 2))
    patient = start(cluster.driver_environment, job)
    outage(patient, lambda driver: eventually(lambda: "waiting for up to 600 s" in driver.output))
    (tmp_path / "journal.hurry").touch()
    finish(patient)
    assert plainly_read(s3) == expected(sources)
