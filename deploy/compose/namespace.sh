# Makes Temporal's namespace `default` with longhaul's search attributes. It is safe to run again.
set -eu

# The server opens its port before it can serve, and learns of a new namespace after a while.
persist() {
  for _ in $(seq 60); do
    "$@" && return
    sleep 2
  done
  return 1
}

namespace() {
  temporal operator namespace describe --namespace default >/dev/null 2>&1 ||
    temporal operator namespace create --namespace default --retention 720h
}

persist namespace
for name in LonghaulTest LonghaulStatus LonghaulRelease LonghaulTeam; do
  persist temporal operator search-attribute create --namespace default --name "$name" --type Keyword
done
