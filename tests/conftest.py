import logging
import os
import signal
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from distsearch.records.memory import collect_garbage_less_often

collect_garbage_less_often()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the tests' own programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests share the cores, so the idle threads of a program that one starts must sleep, not spin.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

# Triton reads this as it is imported, and transformers may import it in any test.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

MARKERS_BY_FIXTURE = {"environment": "ray", "chromium": "browser"}


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses, and xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKERS_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKERS_BY_FIXTURE[fixture])
        item.add_marker(pytest.mark.xdist_group(_group(item)))
    # Tests with Ray are long and wait a lot, so they start first, and the others fill the cores meanwhile.
    with_ray = {_group(item) for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: (_group(item) != "cluster", _group(item) not in with_ray))


def _group(item):
    """One process runs all tests of a group, so their fixtures are made once."""
    if "cluster" in item.fixturenames:
        return "cluster"
    return "report" if item.path.parent.name == "report" else f"{item.path.parent.name}-{item.path.stem}"


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """For a process that starts or joins Ray."""
    from tests.services import quiet_environment

    return quiet_environment(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real test sets, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        # CI must not pass without the tests of published scores.
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the real test sets are not in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def _restore_logging(monkeypatch):
    """The program's entry point takes over its logger, which would hide later tests' warnings from `caplog`."""
    log = logging.getLogger("distsearch")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """Tiny models gain nothing from threads, and PyTorch's spin when the cores are shared."""
    torch.set_num_threads(1)
