"""Kills and freezes actors, kills drivers and stops the storage, at random over one run; then checks its export.

    python -m benchmarks.faults [--faults 56] [--seed 0] [--split]

Everything is real (Ray, MinIO and the search engine) but the model, which is a tiny random T5 with a pause after each
step so that the run outlasts the faults. It needs .ci/install-services.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tests.distributed.faults import disturbed_run
from tests.services import Minio, RayCluster, quiet_environment


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=56)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--split", action="store_true", help="one hard sentence, which the workers share")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Minio(Path(name, "minio")) as minio:
        environment = quiet_environment(Path(name, "home")) | minio.environment
        with RayCluster(environment, cpus=2) as cluster, patch.dict(os.environ, minio.environment):
            result = disturbed_run(Path(name), cluster, minio, arguments.faults, arguments.seed, split=arguments.split)
    print(json.dumps(result))
    sys.exit(bool(result["lost"] or result["doubled"] or result["different"]))


if __name__ == "__main__":
    main()
