#!/usr/bin/env bash
# Submits a study as one Slurm job, whose tasks share it through jax.distributed.
#
#   NODES=4 [GPUS=8] [SBATCH_FLAGS="..."] launch/slurm_multinode.sh CONFIG[:PRESET] [sbias flags]
#
# A node runs one task for each of its GPUS, or else one task on all its cores.
# The same command resumes it. DRY_RUN=1 prints the command instead.
set -euo pipefail
source "$(dirname "$0")/common.sh"

require_count NODES "${NODES:-}"
shape=(--ntasks-per-node=1 --exclusive)
if [[ -n ${GPUS:-} ]]; then
  require_count GPUS "$GPUS"
  # Every task sees all of its node's GPUs, and JAX picks one by the task's local id.
  shape=("--ntasks-per-node=$GPUS" "--gres=gpu:$GPUS")
fi
read -ra extra <<<"${SBATCH_FLAGS:-}"
prepare

# The tasks get SIGTERM two minutes before the time limit. The trap keeps the batch shell, and so
# the job, alive while they save.
run sbatch "--job-name=$name" "--nodes=$NODES" "${shape[@]}" --requeue --signal=TERM@120 \
  --open-mode=append "--output=runs/$name.log" ${extra[@]+"${extra[@]}"} \
  "--wrap=trap : TERM; srun --label $(quoted "${sbias[@]}") --distributed"
