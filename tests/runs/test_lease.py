import json
import subprocess
import sys

import pytest

from distsearch.records import UserError
from distsearch.runs import lease as leases
from distsearch.runs.lease import Lease, latest_lease, live_driver
from distsearch.runs.storage import Storage
from tests.services import eventually


@pytest.fixture
def storage(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.05)
    return Storage(str(tmp_path))


def test_a_second_driver_is_refused_until_the_first_leaves(storage):
    rival = Lease(storage)  # it found the output free too
    with Lease(storage) as first:
        with pytest.raises(UserError, match="another driver is running"):
            Lease(storage)
        with pytest.raises(UserError, match="another driver is running"), rival:
            pass
        assert live_driver(storage)["id"] == first.id
    assert live_driver(storage) is None


def test_a_dead_driver_on_this_machine_is_replaced_without_a_wait(storage):
    script = f"from distsearch.runs.lease import *; Lease(Storage({storage.uri!r})).__enter__(); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert latest_lease(storage)[0] == 1 and live_driver(storage) is None
    with Lease(storage, expiry=1e9):
        assert list(storage.list("lease")) == ["2"]


def test_a_driver_elsewhere_counts_as_alive_while_it_renews(storage, monkeypatch):
    monkeypatch.setattr(leases, "_alive_here", lambda holder: None)
    with Lease(storage), pytest.raises(UserError, match="another driver is running"):
        Lease(storage, expiry=60)
    storage.write("lease/7", json.dumps({"id": "silent", "renewed": 1e12}).encode())  # its clock is far ahead
    with Lease(storage, expiry=0.1) as successor:
        assert latest_lease(storage)[1]["id"] == successor.id


def test_a_driver_notices_a_takeover_and_leaves_the_new_lease(storage):
    with Lease(storage) as lease:
        storage.write("lease/2", b'{"id": "successor"}')
        assert "taken over" in str(eventually(lambda: lease.lost))
    assert latest_lease(storage) == (2, {"id": "successor"})
