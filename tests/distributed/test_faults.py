from tests.distributed.faults import disturbed_run


def test_a_run_under_every_kind_of_fault_equals_a_calm_one(tmp_path, cluster, minio, s3):
    assert disturbed_run(tmp_path, cluster, minio, faults=6, seed=1) == {
        "faults": {"worker": 3, "reducer": 1, "outage": 1, "driver": 1},
        "records": 720,
        "lost": 0,
        "doubled": 0,
        "different": 0,
    }
