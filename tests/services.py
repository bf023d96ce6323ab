"""Real servers for tests and benchmarks: on loopback, asking nothing of any other host, and ended by process id."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import HTTPServer
from pathlib import Path

import psutil
import pytest
from huggingface_hub.constants import HF_HOME

ROOT = Path(__file__).resolve().parents[1]
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / ".tools" / "bin"), os.environ["PATH"]])


def program(name):
    found = shutil.which(name, path=PATH)
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {name}: run .ci/install-services")
    return found


def quiet_environment(home):
    """Keeps Ray and botocore on loopback and away from cloud metadata addresses and from the user's own settings."""
    Path(home).mkdir(parents=True, exist_ok=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_"))} | {
        "HOME": str(home),
        "HF_HOME": HF_HOME,
        "PATH": PATH,
        "PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)]),  # this checkout, whichever one is installed
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_AUTH_MODE": "token",
        "RAY_worker_niceness": "0",  # at Ray's 15, other tests would starve the workers
        # The cluster starts while the other tests do, and Ray has little patience with its dashboard.
        "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "120",
        "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "120",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def hub_environment(endpoint, home):
    """For a process that should know no model hub but `endpoint`, and start with an empty cache."""
    return {"HF_ENDPOINT": endpoint, "HOME": str(home), "HF_HUB_DISABLE_TELEMETRY": "1"}


@contextmanager
def serving(handler):
    """The address of an HTTP server that answers with `handler`."""
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=120):
    """The first true value of `condition`. The limit only ends a test that is already broken."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.process_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "waited in vain"
        # Reading a run or listing processes takes the cores from the very programs that we wait for.
        time.sleep(min(max(0.1, 20 * (time.process_time() - began)), 0.5))


def get(url):
    """The body, or None while nothing answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(url, timeout=10) as response:
        return response.read().decode() or " "


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Family:
    """A process that we started, with its descendants. Leaving the `with` block kills them."""

    def __init__(self, pid):
        self._parent = psutil.Process(pid)

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self._parent, *self._parent.children(recursive=True)]
        return []

    def titled(self, title):
        """Ray names an actor's process after its class, as in ray::Worker."""
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                found += [process] if " ".join(process.cmdline()).startswith(title) else []
        return found

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


class Child(Family):
    """A command, with its output in a file."""

    def __init__(self, command, environment, log, **options):
        self.log = Path(log)
        with self.log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), env=environment, stdout=file, stderr=file, start_new_session=True, **options
            )
        super().__init__(self.process.pid)

    @property
    def output(self):
        return self.log.read_text()

    def kill(self):
        super().kill()
        self.process.wait()


class Minio:
    """`stop` and `start` make an outage. The bucket is called `runs`."""

    def __init__(self, folder):
        self._folder, self._port, self._child = Path(folder), free_port(), None
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._port}",
            "AWS_ACCESS_KEY_ID": "testkey",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        (self._folder / "data" / "runs").mkdir(parents=True)

    def start(self):
        settings = {
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
            **dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off"),
        }
        command = [program("minio"), "server", self._folder / "data", "--address", f"127.0.0.1:{self._port}"]
        self._child = Child(command, settings, self._folder / "minio.log")
        eventually(lambda: get(f"http://127.0.0.1:{self._port}/minio/health/cluster"))

    def stop(self):
        self._child.kill()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()


class RayCluster:
    """A head with token authentication and a job server, to which nodes with logical GPUs can be added.

    It lives in a process of its own (tests/ray_nodes.py), so that this one's environment stays as it is.
    """

    def __init__(self, environment, cpus):
        self._folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # short, for the sockets in it
        environment = environment | {"RAY_TMPDIR": str(self._folder)}
        command = [sys.executable, "-m", "tests.ray_nodes"]
        self.host = Child(command, environment, self._folder / "log", stdin=subprocess.PIPE)
        self._nodes = []
        gcs_port, port = free_port(), free_port()
        self.job_server = f"http://127.0.0.1:{port}"
        self.driver_environment = environment | {"RAY_ADDRESS": f"127.0.0.1:{gcs_port}"}
        head = {"gcs_server_port": gcs_port, "dashboard_port": port, "dashboard_agent_listen_port": free_port()}
        self.add_node(num_cpus=cpus, include_dashboard=True, **head)

    def add_node(self, **options):
        """Takes the options of `ray.cluster_utils.Cluster.add_node`."""
        self.host.process.stdin.write(json.dumps(options).encode() + b"\n")
        self.host.process.stdin.flush()

        def started():
            assert self.host.process.poll() is None, self.host.output
            return re.findall(r"raylet (\d+)\n", self.host.output)[len(self._nodes) :]

        self._nodes.append(Family(int(eventually(started)[0])))
        return self._nodes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.host.kill()
        shutil.rmtree(self._folder, ignore_errors=True)
