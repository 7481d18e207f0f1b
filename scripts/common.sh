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

# Debian has none of these servers, so scripts/install-packages puts conda-forge's here.
conda_root=${XDG_CACHE_HOME:-$HOME/.cache}/sakia
# shellcheck disable=SC2034 # The other scripts use them.
mongod=${MONGOD:-$conda_root/mongodb/bin/mongod} mysqld=$conda_root/mysql/bin/mysqld weed=$conda_root/seaweedfs/bin/weed

PATH+=:${mysqld%/*} # For its client.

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

# claim_folder FOLDER: makes it, for a throwaway server.
claim_folder() {
  mkdir -p "$1"
  [[ -z $(ls -A "$1") ]] || fail "$1 is not empty. Name a new folder."
  chmod 700 "$1"
  touch "$1/throwaway"
}

# release_folder FOLDER COMMAND...: if claim_folder made it, stops its server with the command and deletes it.
release_folder() {
  if [[ -e $1/throwaway ]]; then
    "${@:2}"
    rm -rf "$1"
  elif [[ -e $1 ]]; then
    rmdir "$1" 2>/dev/null || fail "$1 was not made by this script, so it is left alone."
  fi
}

# Makes the folder $scratch. However the script ends, its background jobs and the database servers in that folder
# are stopped, and the folder is deleted.
make_scratch() {
  scratch=$(mktemp -d -t sakia.XXXXXX)
  chmod 711 "$scratch" # Under root, clusters run as another user.
  trap remove_scratch EXIT
}

remove_scratch() {
  local job server folder
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  for job in $(jobs -p); do wait "$job" || true; done
  for server in postgres mongodb mysql seaweedfs; do
    for folder in "$scratch/sakia-$server".*; do "$root/scripts/$server" down "$folder"; done
  done
  rm -rf "$scratch"
}

# start_postgres NAME: starts a cluster in $scratch, and prints a superuser URI. It need not outlive a power cut, so
# it skips fsync.
start_postgres() {
  "$root/scripts/postgres" up "$scratch/sakia-postgres.$1" fsync=off
}
