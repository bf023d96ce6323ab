"""`ray up` and then the head's autoscaler, on a launcher file, as far as they go with no cloud.

    python -m tests.distributed.rehearsal LAUNCHER.yaml PROFILE...

AWS is moto's server on loopback, with these instance profiles. Commands for the nodes are recorded and not run. The
last line of output is what happened, as JSON. Give it the environment of `tests.services.quiet_environment`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import boto3
import botocore.handlers
import yaml
from moto.server import ThreadedMotoServer
from ray.autoscaler._private import commands
from ray.autoscaler._private.providers import _get_node_provider
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter
from ray.autoscaler.v2.instance_manager.ray_installer import RayInstaller
from ray.core.generated.instance_manager_pb2 import Instance

from tests.services import eventually

CONTAINER_HOME = "/home/ray"


class Node:
    """Stands in for `subprocess`, and answers as a fresh machine with Docker and our image would."""

    def __init__(self):
        self.commands, self.bootstrap_config = [], None

    def check_call(self, command, **options):
        self.commands.append(" ".join(command))
        if command[0] == "rsync" and command[-1].endswith("ray_bootstrap_config.yaml"):
            self.bootstrap_config = json.loads(Path(command[-2]).read_text())

    def check_output(self, command):
        self.check_call(command)
        answers = {
            "command -v docker": "/usr/bin/docker",
            ".State.Running": str(any("docker run" in earlier for earlier in self.commands)),
            ".Config.Env": "[]",
            "printenv HOME": CONTAINER_HOME,
            ".Runtimes": "nvidia-container-runtime",
            "/proc/meminfo": "MemAvailable: 16000000 kB",
        }
        return next((answer for question, answer in answers.items() if question in self.commands[-1]), "").encode()


class ConfigReader:
    def __init__(self, config):
        self.get_cached_autoscaling_config = lambda: config


def rehearse(launcher, profiles):
    calls = []

    def record(model, params, **others):
        calls.append({"action": f"{model.service_model.service_name}:{model.name}", "parameters": params})

    botocore.handlers.BUILTIN_HANDLERS.append(("provide-client-params", record))
    for name in profiles:
        boto3.client("iam", "us-east-1").create_instance_profile(InstanceProfileName=name)
    token = Path.home() / ".ray" / "auth_token"
    token.parent.mkdir(exist_ok=True)
    token.write_text(os.environ.pop("RAY_AUTH_TOKEN"))

    head, worker = Node(), Node()
    config = commands._bootstrap_config(yaml.safe_load(Path(launcher).read_text()), no_config_cache=True)
    commands.get_or_create_head_node(config, launcher, False, False, True, None, _runner=head)
    own_calls, calls[:] = calls.copy(), []

    # From here on we are the head, which knows only the file that it was sent. Our home stands for its container's.
    sent = head.bootstrap_config
    shutil.copy(config["auth"]["ssh_private_key"], Path(sent["auth"]["ssh_private_key"]).expanduser())
    mounts = {far: near.replace(CONTAINER_HOME, "~") for far, near in sent["file_mounts"].items()}
    scaling = AutoscalingConfig(sent | {"file_mounts": mounts})
    provider = _get_node_provider(sent["provider"], sent["cluster_name"], use_cache=False)
    cloud = NodeProviderAdapter(provider, ConfigReader(scaling))
    (kind,) = sent["available_node_types"].keys() - {sent["head_node_type"]}
    cloud.launch({kind: 1}, "request")

    def launched():
        assert not (errors := cloud.poll_errors()), errors
        return [name for name, found in cloud.get_non_terminated().items() if found.node_type == kind]

    (name,) = eventually(launched)
    RayInstaller(provider, scaling, worker).install_ray(Instance(cloud_instance_id=name, instance_type=kind), "head")
    provider.terminate_node(name)
    return {
        "head": head.commands,
        "worker": worker.commands,
        "own_calls": own_calls,
        "head_calls": calls,
        "worker_resources": scaling.get_node_resources(kind),
    }


if __name__ == "__main__":
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="testkey",
        AWS_SECRET_ACCESS_KEY="testsecret",
        AWS_EC2_METADATA_DISABLED="true",
        PATH=os.devnull,  # so that no ssh can run, whatever Ray does
    )
    print("\n" + json.dumps(rehearse(sys.argv[1], sys.argv[2:]), default=str))
