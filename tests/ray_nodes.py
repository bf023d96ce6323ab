"""Holds a Ray cluster for `tests.services.RayCluster`. Each line of input is the options of one more node."""

import json
import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    cluster = Cluster()
    for line in sys.stdin:
        node = cluster.add_node(**json.loads(line))
        print("raylet", node.all_processes["raylet"][0].process.pid, flush=True)
