#!/usr/bin/env bash
# Submits a study as a Slurm array of independent shards, and a job that merges them.
#
#   SHARDS=8 [SBATCH_FLAGS="--time=4:00:00 ..."] launch/slurm_array.sh CONFIG[:PRESET] [sbias flags]
#
# The same command resumes it. DRY_RUN=1 prints the commands instead.
set -euo pipefail
source "$(dirname "$0")/common.sh"

require_count SHARDS "${SHARDS:-}"
read -ra extra <<<"${SBATCH_FLAGS:-}"
prepare

# With exec, sbias is the batch process, and gets SIGTERM two minutes before the time limit.
array=(sbatch --parsable "--job-name=$name" "--array=0-$((SHARDS - 1))" --requeue
  --signal=B:TERM@120 --open-mode=append "--output=runs/$name-shard-%a.log" ${extra[@]+"${extra[@]}"}
  "--wrap=exec $(quoted "${sbias[@]}") --shard=\$SLURM_ARRAY_TASK_ID/$SHARDS")
if [[ -n ${DRY_RUN:-} ]]; then
  quoted "${array[@]}"
  id=ARRAY_ID
else
  id=$("${array[@]}")
  id=${id%%;*}
  echo "Submitted array $id. The report's path, or the missing shards, will be in runs/$name.log"
fi
# After any ending, so that a failed shard is named and the merge does not wait for ever.
run sbatch "--job-name=$name-merge" "--dependency=afterany:$id" "--output=runs/$name.log" \
  ${extra[@]+"${extra[@]}"} "--wrap=exec $(quoted "${sbias[@]}") --merge"
