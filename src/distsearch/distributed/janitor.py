"""A process that kills what is left of a Ray node when its owner says so, or dies.

Ray's agents outlive an owner that is killed. The janitor knows the node's processes by the folder that their
environment names, which no other process has. It runs as a script, and imports nothing of distsearch.
"""

import sys
from contextlib import suppress

import psutil


def kill_processes_of(folder: str) -> None:
    killed: set[psutil.Process] = set()
    while True:  # repeat, since a process may have started a child meanwhile
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process not in killed and process.environ().get("RAY_TMPDIR") == folder:
                    process.kill()
                    found.add(process)
        if not found:
            return
        killed |= found


if __name__ == "__main__":
    sys.stdin.read(1)
    kill_processes_of(sys.argv[1])
