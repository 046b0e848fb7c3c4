#!/usr/bin/env bash
# Runs a study on this machine, detached from the terminal, with its output in a log.
#
#   launch/local.sh CONFIG[:PRESET] [sbias flags]
#
# The same command resumes it. DRY_RUN=1 prints the command instead.
set -euo pipefail
source "$(dirname "$0")/common.sh"

prepare
if [[ -n ${DRY_RUN:-} ]]; then
  quoted "${sbias[@]}"
  exit
fi
nohup "${sbias[@]}" >>"runs/$name.log" 2>&1 &
echo "Started process $!; kill $! saves and stops it. Follow it with: tail -f runs/$name.log"
