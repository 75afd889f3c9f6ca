#!/usr/bin/env bash
# Runs a study on one node or many, and requeues itself until it is done. With augsweep on the PATH:
#   augsweep plan STUDY    # where there is internet: fetches the weights, fills the cache
#   sbatch --nodes=2 augsweep.sbatch STUDY [options of `augsweep run`]
#SBATCH --job-name=augsweep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail
: "${1:?Name the study: sbatch augsweep.sbatch STUDY}"

cpus=$SLURM_CPUS_PER_TASK gpus=${SLURM_GPUS_ON_NODE:-0} cluster=()
if ((SLURM_JOB_NUM_NODES > 1)); then # one node needs no cluster: `run` starts a private Ray
    RAY_AUTH_TOKEN=$(head -c 32 /dev/urandom | sha256sum | cut -c -64)
    export RAY_AUTH_TOKEN
    head=$(sinfo --noheader --Node --nodes="$SLURMD_NODENAME" --format=%o | uniq):$((20000 + SLURM_JOB_ID % 10000))
    others=$((SLURM_JOB_NUM_NODES - 1))
    trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
    augsweep node "$head" --head --cpus "$cpus" --gpus "$gpus" &
    srun --exclude="$SLURMD_NODENAME" --nodes="$others" --ntasks="$others" --cpus-per-task="$cpus" \
        --no-kill --kill-on-bad-exit=0 --wait=0 augsweep node "$head" --cpus "$cpus" --gpus "$gpus" &
    cluster=(--ray "$head" --gpus $((gpus * SLURM_JOB_NUM_NODES)) --wait 600)
fi

augsweep run "${cluster[@]}" "$@" &
driver=$! out_of_time=false status=0
trap 'out_of_time=true; kill "$driver"' USR1
wait "$driver" || status=$?
if $out_of_time; then # the signal cut that wait short; the checkpoints are still being written
    status=0
    wait "$driver" || status=$?
    if ((status == 143)); then
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$status"
