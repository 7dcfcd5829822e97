#!/bin/sh
# A Temporal server and one worker, on this machine, until Ctrl-C.
set -e
export TEMPORAL_ADDRESS=127.0.0.1:7233 TEMPORAL_VERSION_CHECK_DISABLED=1

temporal server start-dev --db-filename temporal.db &
trap 'kill $!' EXIT
until temporal operator cluster health; do sleep 1; done

longhaul worker --results "$PWD/results" --listen 127.0.0.1:9090
