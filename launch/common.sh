# shellcheck shell=bash
# What the launch scripts share. It sets $root, $python and $sbias from the caller's arguments.

if [[ $# -eq 0 || $1 == -* ]]; then
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
fi
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
sbias=("$python" -m sbias.main "--config=$1" "${@:2}")
# shellcheck disable=SC2034 # for the caller's logs
name=$(basename "$1" | tr -c '[:alnum:]_.\n' -)

fail() {
  echo "Error: $1" >&2
  exit 2
}

# The arguments as one line that any POSIX shell reads back as the same words.
quoted() {
  local word words=() quote="'\\''"
  for word in "$@"; do
    [[ $word =~ ^[[:alnum:]_./:=,@%+-]+$ ]] || word="'${word//\'/$quote}'"
    words+=("$word")
  done
  echo "${words[*]}"
}

# Runs a command, or with DRY_RUN=1 prints it.
run() {
  if [[ -n ${DRY_RUN:-} ]]; then quoted "$@"; else "$@"; fi
}

# Ends here on a mistake in the config, before anything waits in a queue or a log.
prepare() {
  [[ -z ${DRY_RUN:-} ]] || return 0
  [[ -n ${PYTHON:-} ]] || make --silent -C "$root" setup
  JAX_PLATFORMS=cpu "${sbias[@]}" --dry_run >/dev/null
  mkdir -p runs
}

require_count() {
  [[ $2 =~ ^[1-9][0-9]*$ ]] || fail "Set $1 to a whole number of at least 1, as in $1=4 $0 ..."
}
