"""Runs cluster/slurm.sbatch on a real Slurm of two nodes, both on this machine, through the time limit and a requeue.

    sudo python -m benchmarks.slurm [--nodes 1] [--cancel] [--root DIR]

It needs Debian's slurmctld, slurmd, slurm-client and munge: installed, or unpacked into DIR. All runs in a network
namespace that has nothing but loopback. The engines only sleep. With --cancel, `scancel` stops the job instead of the
time limit, and it is submitted again.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.distributed.checks import expected, plainly_read
from tests.services import ROOT, Child, eventually, quiet_environment
from tests.synthetic import read_journal, write_program

SOURCES = [0] * 6 + [600] * 6
CONFIG = """
ClusterName=trial
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=a NodeHostname=localhost Port=7001 CPUs=4 RealMemory=8000
NodeName=b NodeHostname=localhost Port=7002 CPUs=4 RealMemory=8000
PartitionName=all Nodes=a,b Default=YES
"""


def start_slurm(stack, folder, root):
    """Returns the environment for Slurm's commands."""
    (plugins,) = root.glob("usr/lib/*/slurm-wlm")
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, plugins=plugins))
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    environment = quiet_environment(folder / "home")
    del environment["RAY_AUTH_TOKEN"], environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    environment["SLURM_CONF"] = str(folder / "slurm.conf")
    environment["LD_LIBRARY_PATH"] = f"{plugins}:{plugins.parent}"
    environment["PATH"] = f"{write_program(folder)}:{root}/usr/bin:{environment['PATH']}"

    def start(name, *command):
        stack.enter_context(Child(command, environment, folder / f"{name}.log"))

    files = (
        f"--{flag}={folder}/munge.{flag.partition('-')[0]}" for flag in ("socket", "key-file", "pid-file", "seed-file")
    )
    start("munge", root / "usr/sbin/munged", "--foreground", "--force", *files)
    eventually((folder / "munge.socket").exists)
    start("slurmctld", root / "usr/sbin/slurmctld-wlm", "-D")
    for node in "ab":
        start(node, root / "usr/sbin/slurmd-wlm", "-D", "-N", node, "-d", root / "usr/sbin/slurmstepd-wlm")
    return environment


def trial(folder, environment, nodes, cancel):
    log, journal = folder / "job.log", folder / "journal"

    def slurm(*command):
        options = dict(env=environment | {"SYNTHETIC_JOURNAL": str(journal)}, cwd=folder, text=True)
        return subprocess.check_output(list(map(str, command)), **options).strip()

    def submit(*limit):
        share = [f"--nodes={nodes}", "--cpus-per-task=1", "--mem=6G", f"--output={log}", *limit]
        flags = ["--model=sleeper", "--source=source.txt", "--output=run", "--beams=1,2", "--exact=1"]
        return slurm("sbatch", "--parsable", *share, ROOT / "cluster/slurm.sbatch", *flags)

    def state():
        return re.search(r"JobState=(\w+)", slurm("scontrol", "show", "job", job))[1]

    (folder / "source.txt").write_text("".join(f"{source}\n" for source in SOURCES))
    eventually(lambda: slurm("sinfo", "--noheader", "--format=%D %T") == "2 idle")
    job = submit() if cancel else submit("--time=3", "--signal=B:USR1@60")
    try:
        eventually(lambda: len({pid for _, pid, _ in read_journal(journal, "add")}) == nodes)
        eventually(lambda: len(read_journal(journal, "done")) == 6)
        if cancel:
            slurm("scancel", job)
        eventually(lambda: state() != "RUNNING", 300)
        before = len(plainly_read(folder / "run"))
        Path(f"{journal}.hurry").touch()
        job = submit() if cancel else job
        eventually(lambda: state() in ("COMPLETED", "FAILED", "TIMEOUT"), 300)
    finally:
        print(log.read_text())
    searched = [words[1] for _, _, words in read_journal(journal, "done")]
    result = {
        "state": state(),
        "records before the restart": before,
        "workers": len(read_journal(journal, "load")),
        "sentences searched twice": len(searched) - len(set(searched)),
        "records are right": plainly_read(folder / "run") == expected(SOURCES, "default"),
    }
    print(result)
    return result["state"] == "COMPLETED" and result["records are right"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, choices=[1, 2], default=1)
    parser.add_argument("--cancel", action="store_true")
    parser.add_argument("--root", type=Path, default=Path("/"))
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        # With process ids of its own too, so that nothing that Slurm started outlives this program.
        isolate = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # Slurm resolves no name on a machine whose only address is 127.0.0.1.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"
        prepare = ["bash", "-c", f'{network} && "$@"; exit', "bash"]
        os.execvp("unshare", [*isolate, *prepare, sys.executable, "-m", __spec__.name, *sys.argv[1:], "--isolated"])
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        environment = start_slurm(stack, Path(name), arguments.root.absolute())
        sys.exit(not trial(Path(name), environment, arguments.nodes, arguments.cancel))


if __name__ == "__main__":
    main()
