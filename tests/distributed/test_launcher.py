"""cluster/launcher.yaml and its roles, through Ray's own launcher and autoscaler."""

import json
import re
import subprocess
import sys
from fnmatch import fnmatch

import pytest
import yaml

from tests.services import ROOT, quiet_environment

ROLES = yaml.safe_load((ROOT / "cluster/aws-roles.yaml").read_text())["Resources"]
PROFILES = {  # the role of each
    found["Properties"]["InstanceProfileName"]: found["Properties"]["Roles"][0]["Ref"]
    for found in ROLES.values()
    if found["Type"] == "AWS::IAM::InstanceProfile"
}


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    command = [sys.executable, "-m", "tests.distributed.rehearsal", ROOT / "cluster/launcher.yaml", *PROFILES]
    environment = quiet_environment(home) | {"TMPDIR": str(home)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def requested_instance(calls):
    (parameters,) = (call["parameters"] for call in calls if call["action"] == "ec2:RunInstances")
    return parameters


@pytest.mark.parametrize(
    ("node", "image", "start"), [("head", "cpu", "ray start --head"), ("worker", "cuda", "ray start --address")]
)
def test_each_node_starts_ray_in_its_image_with_the_token(launch, node, image, start):
    (container,) = (command for command in launch[node] if "docker run" in command)
    assert f"distsearch:{image} bash" in container and ("--gpus" in container) == (node == "worker")
    targets = re.findall(r"-v \S+:(\S+)", container)
    assert "/home/ray/.ray/auth_token" in targets and len(targets) == len(set(targets))
    assert start in launch[node][-1]
    assert not any("pip install" in command for command in launch[node])  # the images have all that it takes


def test_a_worker_node_has_a_gpu_and_an_image_that_we_chose(launch):
    assert launch["worker_resources"]["GPU"] == 1 and launch["worker_resources"]["CPU"] >= 1
    for calls in (launch["own_calls"], launch["head_calls"]):
        assert "nvidia-driver-gpu-ubuntu-24.04" in requested_instance(calls)["ImageId"]


def test_the_heads_role_allows_all_that_its_autoscaler_does(launch):
    head, worker = (
        PROFILES[requested_instance(launch[calls])["IamInstanceProfile"]["Name"]]
        for calls in ("own_calls", "head_calls")
    )
    (policy,) = ROLES[head]["Properties"]["Policies"]
    allowed = {action: rule["Resource"] for rule in policy["PolicyDocument"]["Statement"] for action in rule["Action"]}
    used = {call["action"] for call in launch["head_calls"]}
    assert {"ec2:RunInstances", "ec2:TerminateInstances"} <= used
    assert {action for action in used if not any(fnmatch(action, pattern) for pattern in allowed)} == set()
    assert allowed["iam:PassRole"] == {"Fn::GetAtt": [worker, "Arn"]}
    assert ROLES["UseBucket"]["Properties"]["Roles"] == [{"Ref": head}, {"Ref": worker}]
