"""The files in cluster/ and docker/, through their validators."""

import json
import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import typer.main
import yaml
from packaging.requirements import Requirement

from distsearch.cli.main import app
from distsearch.distributed.pool import STOP_SECONDS, _seconds_to_stop
from tests.services import ROOT, program

SECRETS = dict.fromkeys(("RAY_AUTH_TOKEN", "MINIO_PASSWORD", "GRAFANA_PASSWORD"), "a-secret-for-the-test")
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RAY_JOB = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())


def call(name, *arguments, **options):
    return subprocess.run([program(name), *arguments], cwd=ROOT, capture_output=True, text=True, **options)


def compose_config(secrets):
    arguments = ["--file=docker/compose.yaml", f"--env-file={os.devnull}", "--profile=gpu", "config", "--format=json"]
    return call("docker-compose", *arguments, env=secrets)


@pytest.mark.parametrize(
    "command",
    [
        "hadolint docker/Dockerfile",
        "promtool check config cluster/prometheus/prometheus.yml",
        "promtool test rules tests/distributed/alerts_test.yml",
    ],
)
def test_validator_passes(command):
    result = call(*command.split())
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_image_copies_only_files_that_reach_its_build():
    lines = DOCKERFILE.splitlines()
    copied = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    assert all((ROOT / name).exists() for name in copied)


def test_the_heads_image_has_boto3_and_no_home():
    (extra,) = re.findall(r'pip install .*"\.\[(\w+)\]"', DOCKERFILE.partition("AS cpu")[2])
    # pip only warns of an extra that does not exist.
    assert [Requirement(line).name for line in PROJECT["optional-dependencies"][extra]] == ["boto3"]
    assert not re.search(r"^ENV .*\bHOME=", DOCKERFILE, re.MULTILINE)


def test_a_stopped_job_waits_for_its_workers_no_longer_than_ray_waits_for_it(monkeypatch):
    from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
    from ray.dashboard.modules.job.job_supervisor import JobSupervisor

    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, "{}")
    assert _seconds_to_stop() < JobSupervisor.DEFAULT_RAY_JOB_STOP_WAIT_TIME_S
    monkeypatch.setenv(*re.search(r"(RAY_JOB_STOP_WAIT_TIME_S)=(\d+)", DOCKERFILE).groups())
    assert _seconds_to_stop() == STOP_SECONDS


def test_users_may_keep_their_clusters_ray_since_we_import_nothing_private():
    (ray,) = (found for found in map(Requirement, PROJECT["dependencies"]) if found.name == "ray")
    assert RAY_JOB["spec"]["rayClusterSpec"]["rayVersion"] in ray.specifier
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    assert "import ray" in source and not re.findall(r"\bray(?:\.\w+)*(?:\.| import )_\w+", source)


def test_compose_is_valid_and_listens_on_loopback_only():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services for mount in service["volumes"] if mount["type"] == "bind"]
    assert len(mounts) == 3 and all(Path(mount["source"]).is_dir() for mount in mounts)


@pytest.mark.parametrize("secret", SECRETS)
def test_compose_has_no_default_secret(secret):
    result = compose_config({name: value for name, value in SECRETS.items() if name != secret})
    assert result.returncode != 0 and secret in result.stderr


def test_the_launcher_file_is_valid():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster/launcher.yaml").read_text()))
    validate_config(config)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(config | {"max_wrokers": 1})


def test_the_ray_jobs_pods_are_valid_and_it_keeps_authentication_on():
    cluster = RAY_JOB["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {}, **group["template"]}
        kubernetes_validate.validate(pod, "1.33", strict=True)
        with pytest.raises(kubernetes_validate.ValidationError):
            kubernetes_validate.validate(pod | {"spec": pod["spec"] | {"toleration": []}}, "1.33", strict=True)
    assert cluster["authOptions"] == {"mode": "token"}
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert len(RAY_JOB["metadata"]["name"]) <= 47


def test_the_ray_jobs_autoscaler_can_add_gpus_for_its_command():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": RAY_JOB["spec"]["rayClusterSpec"]}
    kinds = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert (kinds["gpu"]["resources"]["GPU"], kinds["gpu"]["resources"]["CPU"], kinds["gpu"]["max_workers"]) == (
        1,
        4,
        8,
    )

    _, command, *arguments = shlex.split(RAY_JOB["spec"]["entrypoint"])
    given = typer.main.get_command(app).commands[command].make_context(command, arguments).params
    assert given["device"] == "cuda"
    assert (ROOT / Path(given["job_file"]).relative_to("/opt/distsearch")).is_file()
