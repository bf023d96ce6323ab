import sys

import pytest
import yaml

from tests.services import Child, Minio, RayCluster


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="package")
def cluster(environment, minio):
    """One node with two CPUs, whose processes can reach MinIO. Even idle it takes a tenth of a core."""
    with RayCluster(environment | minio.environment, cpus=2) as started:
        yield started


@pytest.fixture
def write_job(tmp_path):
    """Writes a job whose one setup has these sources. Other keywords go under `search`."""

    def write(sources, output=tmp_path / "run", model="sleeper", setups=("a",), **search):
        (tmp_path / "source.txt").write_text("".join(f"{source}\n" for source in sources))
        models = setups if isinstance(setups, dict) else dict.fromkeys(setups, str(model))
        job = {
            "output": str(output),
            "setups": {name: {"model": model, "source": "source.txt"} for name, model in models.items()},
            "search": {"beams": [1, 2], "exact": [1]} | search,
        }
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
        return tmp_path / "job.yaml"

    return write


@pytest.fixture
def start(tmp_path):
    """Starts `distsearch run` with engines that sleep, and ends it with the test."""
    children = []

    def start_driver(environment, *arguments, module="tests.synthetic"):
        environment = environment | {"SYNTHETIC_JOURNAL": str(tmp_path / "journal")}
        command = [sys.executable, "-m", module, "run", *arguments]
        children.append(Child(command, environment, tmp_path / f"driver-{len(children)}.log"))
        return children[-1]

    yield start_driver
    for child in children:
        child.kill()


@pytest.fixture
def s3(minio, monkeypatch, request):
    """A prefix of this test's own, which this process can reach."""
    for name, value in minio.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://runs/{request.node.name}"
