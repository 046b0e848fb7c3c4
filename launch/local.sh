#!/usr/bin/env bash
# Runs a study on this machine, detached from the terminal, with its output in a log.
#
#   launch/local.sh evo_heads:paper [--config.FIELD=VALUE ...]
#
# The same command resumes it. DRY_RUN=1 prints the command instead.
set -euo pipefail

if [[ $# -eq 0 || $1 == -* ]]; then
  echo "Usage: $0 CONFIG[:PRESET] [sbias flags]" >&2
  exit 2
fi
root=$(cd "$(dirname "$0")/.." && pwd)
command=("${PYTHON:-$root/.venv/bin/python}" -m sbias.main "--config=$1" "${@:2}")
if [[ -n ${DRY_RUN:-} ]]; then
  printf '%q ' "${command[@]}"
  echo
  exit
fi

[[ -n ${PYTHON:-} ]] || make --silent -C "$root" setup
# A mistake in the config ends here, in the foreground.
"${command[@]}" --dry_run >/dev/null
mkdir -p runs
log="runs/$(basename "$1" | tr : -).log"
nohup "${command[@]}" >>"$log" 2>&1 &
echo "Started process $!. Its progress, or any error, is in the log: tail -f $log"
