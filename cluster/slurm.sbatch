#!/bin/bash
# A run under Slurm, on one node or several. With distsearch's environment active:
#
#   sbatch [--nodes=4] [--gres=gpu:2] cluster/slurm.sbatch JOB.yaml [flags of distsearch run]
#
# Flags of sbatch win over the lines below. docs/cluster.md says more.
#SBATCH --job-name=distsearch
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

refuse() {
    echo "error: $1" >&2
    exit 2
}

command -v distsearch >/dev/null || refuse "distsearch is not on PATH; activate its environment before sbatch"
unset RAY_ADDRESS
export AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true}

driver='' out_of_time=''
trap 'out_of_time=yes; [ -z "$driver" ] || kill -TERM "$driver"' USR1
# At scancel or preemption, Slurm signals the driver too, and decides by itself whether to requeue.
trap '[ -z "$driver" ] || kill -TERM "$driver"' TERM

# On one node, the run starts a private Ray by itself.
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    # The token travels in the environment, which other users cannot read.
    RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
    port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0
    address=$(hostname):$port
    # The nodes live until this pipe is closed.
    exec 3> >(exec srun --export=ALL --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
        --kill-on-bad-exit=0 --wait=0 python -m distsearch.distributed.slurm_node "$SLURMD_NODENAME" "$address")
    nodes=$!
    until ray health-check --address="$address" >/dev/null 2>&1; do
        if [ "$SECONDS" -gt 300 ] || ! kill -0 "$nodes" 2>/dev/null; then
            refuse "Ray's head did not start at $address; the lines above may say why"
        fi
        sleep 1
    done
    export RAY_ADDRESS=$address
fi

status=130
if [ -z "$out_of_time" ]; then
    distsearch run "$@" 3>&- &
    driver=$!
    # A signal cuts `wait` short, while the driver still stores its work.
    while kill -0 "$driver" 2>/dev/null; do wait "$driver"; done
    wait "$driver"
    status=$? driver=''
fi
exec 3>&-
[ -z "${nodes:-}" ] || wait "$nodes"

if [ -n "$out_of_time" ] && [ "$status" -gt 128 ]; then
    # A sentence that needs longer than the time limit would otherwise be begun again for ever.
    if [ "${SLURM_RESTART_COUNT:-0}" -ge "${MAX_REQUEUES:-20}" ]; then
        refuse "the job was requeued ${SLURM_RESTART_COUNT:-0} times; submit it again to resume, with a longer --time"
    fi
    echo "The time limit is near: requeueing job $SLURM_JOB_ID." >&2
    trap '' TERM # which Slurm sends as it requeues
    scontrol requeue "$SLURM_JOB_ID" || refuse "Slurm did not requeue the job; submit it again to resume"
fi
exit "$status"
