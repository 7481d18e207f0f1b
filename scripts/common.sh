# What the other scripts share. Source it.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=${SAKIA_BUILD:-$root/build${SAKIA_SANITIZE:+-${SAKIA_SANITIZE//,/-}}}
build=$(realpath -m "$build")

# Holds the pinned Node.js, since Debian's is too old for the PowerSync SDK.
PATH=$root/node_modules/.bin:$PATH
# Keeps the checkout's own path out of ccache's keys, so that a fresh clone builds from the cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

# Debian has no MongoDB, so scripts/install-packages puts conda-forge's here.
mongodb_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/sakia/mongodb
# shellcheck disable=SC2034 # The other scripts use it.
mongod=${MONGOD:-$mongodb_prefix/bin/mongod}

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment that opens the running script, and exits.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" | grep -v '^shellcheck' >&2
  exit 2
}

# configure ON|OFF: generates the build files, with or without the unit tests.
configure() {
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING \
    -DSAKIA_TESTS="$1" -DSAKIA_SANITIZE="${SAKIA_SANITIZE:-}"
}

# Prints a TCP port that no socket has. It lies below those that the kernel gives to outgoing connections.
free_port() {
  local port
  while port=$((20000 + SRANDOM % 12000)) && grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp{,6}; do :; done
  echo "$port"
}

# Prints 256 random bits, as text that is valid in a URI and as base64url.
random_secret() {
  od -An -N32 -tx1 /dev/urandom | tr -d ' \n'
}

# Makes the folder $scratch. However the script ends, its background jobs and the database servers in that folder
# are stopped, and the folder is deleted.
make_scratch() {
  scratch=$(mktemp -d -t sakia.XXXXXX)
  chmod 711 "$scratch" # Under root, clusters run as another user.
  trap remove_scratch EXIT
}

remove_scratch() {
  local job folder
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  for job in $(jobs -p); do wait "$job" || true; done
  for folder in "$scratch"/sakia-postgres.*; do "$root/scripts/postgres" down "$folder"; done
  for folder in "$scratch"/sakia-mongodb.*; do "$root/scripts/mongodb" down "$folder"; done
  rm -rf "$scratch"
}

# start_postgres NAME: starts a cluster in $scratch, and prints a superuser URI. It need not outlive a power cut, so
# it skips fsync.
start_postgres() {
  "$root/scripts/postgres" up "$scratch/sakia-postgres.$1" fsync=off
}
