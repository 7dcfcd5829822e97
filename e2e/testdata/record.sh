#!/usr/bin/env bash
# Records what a release stores, for the tests that later releases must pass.
#
#   record.sh CHECKOUT [PART…]
#
# CHECKOUT is a clean checkout of the release, whose commit names the set. The parts:
#
#   plain     histories of runs that need no Ray
#   mishaps   histories of runs that were reset, or whose machine was lost
#   ray       histories of runs on a local and on an attached cluster
#   kuberay   histories of runs on the testbed's Kubernetes
#   stored    the archives of a store and of an embedded home
#
# It needs root, jq, `longhaul doctor --install` and, for kuberay, `testbed.sh install`.
# Each part runs in namespaces of its own, with no link to the outside. So it sees
# neutral paths and a neutral host name, and leaves no process behind.

# shellcheck disable=SC2016 # The test files have their own $.
set -euo pipefail

SELF=$(realpath "$0")
REPO=$(realpath "$(dirname "$SELF")/../..")
URL=http://127.0.0.1:8233/healthz # Temporal's UI is the service under test.

die() { echo "record.sh: $*" >&2; exit 1; }

await() {
  for _ in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.25; done
  die "gave up waiting for: $*"
}

# expect CODE ARG… runs longhaul, and requires its exit code.
expect() {
  local code=0
  echo "+ longhaul ${*:2}"
  longhaul "${@:2}" >"$ROOT/output" 2>&1 || code=$?
  [ "$code" = "$1" ] || die "exit code $code, not $1: $(tail -n 30 "$ROOT/output")"
}

# run CODE ID ARG… runs the file that is on standard input.
run() {
  cat >"$2.yaml"
  expect "$1" run "$2.yaml" --id "$2" "${@:3}"
}

shows() { longhaul status "$1" --json | jq -e "$2"; }
running() { shows "$1" ".steps[] | select(.id == \"$2\") | .status == \"running\""; }
rounds() { shows "$1" "[.steps[].rounds[]?] | length >= $2"; }
none_open() { [ "$(temporal workflow count --query 'ExecutionStatus="Running"' --output json | jq -r '.count // 0')" = 0 ]; }

# This server suggests continue-as-new after a few events.
start_server() {
  temporal server start-dev --ip 127.0.0.1 --dynamic-config-value limit.historyCount.suggestContinueAsNew=25 \
    --dynamic-config-value history.transferProcessorMaxPollRPS=1000 "$@" >"$ROOT/server.log" 2>&1 &
  await temporal workflow count
}

start_worker() {
  export TEMPORAL_ADDRESS=127.0.0.1:7233
  longhaul worker >"$ROOT/worker.log" 2>&1 &
}

# save_histories [SWEEP] names the history of a sweep so, since its id is random.
# Executions that share an id are numbered in the order of their starts.
save_histories() {
  local id execution name
  await none_open
  temporal workflow list --output json | jq -r --arg sweep "${1:-sweep}" 'group_by(.execution.workflowId)[] | length as $all | sort_by(.startTime) | to_entries[]
    | .value.execution as $e | [$e.workflowId, $e.runId, ($e.workflowId | gsub("/"; ".") | sub("^sweep-.*"; $sweep)) + (if $all > 1 then ".\(.key + 1)" else "" end)] | @tsv' |
    while read -r id execution name; do
      temporal workflow show --workflow-id "$id" --run-id "$execution" --output json | jq -c . | gzip -9n >"$ROOT/out/$name.json.gz"
    done
}

# measure prints a step that reports the param speed as a perf metric.
measure() {
  cat <<'YAML'
  - id: measure
    command: |
      echo "measured ${{ speed }}"
      echo "{\"speed\": ${{ speed }}, \"perf_metrics\": [{\"perf_metric_name\": \"speed\", \"perf_metric_value\": ${{ speed }}, \"perf_metric_type\": \"THROUGHPUT\"}]}" >"$TEST_OUTPUT_JSON"
YAML
}

write_shared_files() {
  printf 'params: {speed: 100}\nunder_test: [speed]\nsteps:\n%s\nno_regression: true\n' "$(measure)" >speed.yaml
  echo 'steps: [sleep: 1ms]' >passes.yaml
  echo 'steps: [command: exit 1]' >fails.yaml
  echo 'steps: [sleep: forever]' >endless.yaml
  echo 'steps: [command: test "$LONGHAUL_ATTEMPT" -gt 1]' >flaky.yaml
  printf 'params: {code: 0}\nsteps:\n  - command: exit ${{ code }}\n' >exits.yaml
}

plain() {
  start_server --search-attribute=Longhaul{Test,Status,Release,Team}=Keyword
  start_worker
  write_shared_files

  run 0 until <<YAML
timeout: 1h
steps:
  - check: $URL
  - warm_up: {url: "$URL", requests: 2}
  - parallel:
      - load: {url: "$URL", rate: 20, until: command, max_unmeasured: 1m}
      - command: sleep 3
  - sleep: 10ms
gates: [load.availability > 0.5]
YAML
  run 0 finish --detach <<YAML
steps:
  - parallel:
      - load: {url: "$URL", rate: 20, duration: forever, round: 1s, max_unmeasured: 1m}
      - sleep: forever
YAML
  await rounds finish 4
  expect 0 finish finish
  run 0 cancel --detach <<YAML
steps:
  - parallel:
      - load: {url: "$URL", rate: 20, duration: 5m, round: 1s, continuous: false, max_unmeasured: 1m}
      - command: sleep 300
      - sleep: 5m
  - check: $URL
YAML
  await rounds cancel 1
  expect 0 cancel cancel

  run 40 failed-step-retry <<'YAML'
steps:
  - {id: prepare, setup: true, command: "true"}
  - {id: kept, command: "true"}
  - {id: flaky, command: test "$LONGHAUL_ATTEMPT" -gt 1}
  - sleep: 1ms
YAML
  expect 0 retry failed-step-retry
  run 40 failed-check <<<"steps: [check: {url: '$URL', status: 418}]"
  run 40 failed-in-parallel <<YAML
steps:
  - parallel:
      - command: sleep 1; exit 3
      - load: {url: "$URL", rate: 20, until: command}
      - sleep: 5m
YAML
  run 41 failed-gate <<<"params: {speed: 1}"$'\nsteps:\n'"$(measure)"$'\ngates: [measure.speed > 0, measure.speed > 2]'
  expect 0 run speed.yaml --id no-regression-first
  expect 41 run speed.yaml --id no-regression-failed --set speed=50
  run 40 step-timeout <<<'steps: [{command: sleep 300, timeout: 2s}]'
  run 40 parallel-timeout <<<'steps: [{parallel: [command: sleep 300, sleep: forever], timeout: 2s}]'
  run 42 test-timeout <<<'{timeout: 3s, steps: [command: sleep 300]}'
  # A command that loses its keeper is an infrastructure error.
  run 0 infra-retries <<'YAML'
infra_retries: 1
steps:
  - command: test "$LONGHAUL_ATTEMPT" -gt 1 || kill -KILL $PPID
YAML
  WEBHOOK=$URL longhaul worker --task-queue announcing >"$ROOT/announcing.log" 2>&1 &
  expect 0 run passes.yaml --id webhook --webhook-env WEBHOOK --task-queue announcing

  run 0 suite-pass <<<'{max_parallel: 2, tests: [passes.yaml, {test: speed.yaml, matrix: {speed: [100, 101]}}]}'
  run 41 suite-retry <<<'tests: [passes.yaml, flaky.yaml]'
  expect 0 retry suite-retry
  run 0 suite-only-unstable <<<'tests: [{test: fails.yaml, stable: false}]'
  run 42 suite-timeout <<<'{timeout: 3s, tests: [endless.yaml, passes.yaml]}'
  run 0 suite-cancel --detach <<<'tests: [endless.yaml, passes.yaml]'
  await running suite-cancel.endless sleep
  expect 0 cancel suite-cancel
  run 0 suite-finish --detach <<<'tests: [endless.yaml, passes.yaml]'
  await running suite-finish.endless sleep
  expect 0 finish suite-finish

  expect 0 bisect exits.yaml --id bisect --param code --values 0,1,2 --confirm 1

  own-kind worker --task-queue own >"$ROOT/own.log" 2>&1 &
  own-kind run "$ROOT/disk.yaml" --id own-kind --task-queue own >"$ROOT/output" 2>&1 || die "$(cat "$ROOT/output")"

  run 0 terminated --detach <<<'steps: [command: sleep 300]'
  await running terminated command
  temporal workflow terminate --workflow-id terminated
  await none_open
  expect 0 sweep
  save_histories
}

reset_to() { temporal workflow reset --workflow-id "$1" --type "$2" --reason fixture >/dev/null; }
hangs() { test -e "$1.hangs"; }

mishaps() {
  start_server
  export TEMPORAL_ADDRESS=127.0.0.1:7233
  local store=(--results "$ROOT/store") doomed id
  cat >hangs.yaml <<'YAML'
params: {mark: ""}
steps:
  - {id: kept, command: "true"}
  - id: hangs
    command: test -e ${{ mark }}.hangs || { touch ${{ mark }}.hangs; until test -e go; do sleep 1; done; }
YAML
  { echo 'infra_retries: 1'; cat hangs.yaml; } >retries.yaml

  # These runs begin on a machine whose only worker is then killed.
  LONGHAUL_HOME=$ROOT/doomed LONGHAUL_PATIENCE=5s longhaul worker >"$ROOT/doomed.log" 2>&1 &
  doomed=$!
  expect 0 run hangs.yaml --id lost --set mark=lost --detach "${store[@]}"
  expect 0 run retries.yaml --id lost-infra-retries --set mark=lost-infra-retries --detach "${store[@]}"
  run 0 lost-suite --detach "${store[@]}" <<<'tests: [{test: hangs.yaml, params: {mark: lost-suite}}]'
  for id in lost lost-infra-retries lost-suite; do await hangs "$id"; done
  kill -KILL "$doomed"
  start_worker
  expect 16 watch lost
  expect 0 watch lost-infra-retries
  await none_open
  longhaul sweep >"$ROOT/sweep.log" &
  expect 0 retry lost "${store[@]}"
  wait $!
  grep -q 'Not reached' "$ROOT/sweep.log" || die "the sweep did not look for the lost machine"

  expect 0 run hangs.yaml --id reset --set mark=reset --detach
  await hangs reset
  reset_to reset LastWorkflowTask
  expect 0 watch reset
  reset_to reset FirstWorkflowTask
  expect 0 watch reset
  run 0 reset-ended <<<'steps: [command: "true"]'
  reset_to reset-ended LastWorkflowTask
  expect 0 watch reset-ended
  run 0 reset-suite --detach <<<'tests: [{test: hangs.yaml, params: {mark: reset-suite}}]'
  await hangs reset-suite
  reset_to reset-suite LastWorkflowTask
  touch go # The reset leaves the suite's test running.
  expect 0 watch reset-suite
  save_histories lost-sweep
}

ray() {
  export LONGHAUL_PYTHON=$ROOT/ray/bin/python
  start_server
  start_worker

  # The first attempt leaves its cluster, which is somebody else's to the attached run.
  run 40 local-keep --keep <<'YAML'
cluster: {local: {nodes: 1, cpus: 2}}
steps:
  - scale: {nodes: 2}
  - wait_nodes: 2
  - serve: echo
  - warm_up: {url: /echo, on: every_node}
  - id: flaky
    command: echo "$RAY_API_SERVER_ADDRESS $RAY_AUTH_TOKEN_PATH" >cluster; test "$LONGHAUL_ATTEMPT" -gt 1
  - load: {url: /echo, rate: 10, duration: 3s, max_unmeasured: 2s}
  - check: {url: /echo, body: hi 0}
  - actors: {counts: [1, 2], cpus_per_actor: 0.1, cool_down: 1s}
  - {id: job_with_duration, job: {run: sleep 300, duration: 2s}}
YAML
  local address token
  read -r address token <cluster
  RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=$token longhaul worker --task-queue guest >"$ROOT/guest.log" 2>&1 &
  run 0 attached --detach --task-queue guest --ray-address "$address" <<'YAML'
steps:
  - wait_nodes: 2
  - job: |
      echo '{"answer": 42}' >"$TEST_OUTPUT_JSON"
  - {id: job_forever, job: {run: echo started; sleep 300, duration: forever}}
gates: [job.answer == 42]
YAML
  await sh -c 'longhaul logs attached --step job_forever | grep -x started'
  expect 0 finish attached
  run 40 attached-failed-job --task-queue guest --ray-address "$address" <<<'steps: [parallel: [job: sleep 2; exit 3, job: sleep 300]]'
  expect 0 retry local-keep
  save_histories
}

kuberay() {
  export KUBECONFIG=$ROOT/kubeconfig
  start_server
  start_worker

  run 40 kuberay-keep --keep <<'YAML'
cluster:
  kuberay: {image: "testbed.local/ray:2.54.0", workers: 1, cpus: 2}
steps:
  - serve: echo
  - {id: flaky, command: test "$LONGHAUL_ATTEMPT" -gt 1}
  - parallel:
      - load: {url: /echo, on: pod, rate: 5, until: kill_pods, max_unmeasured: 5m}
      - kill_pods: {every: 1m, duration: 5s}
gates: [kill_pods.kills == 1, load.outage_s < 600, load.availability >= 0]
YAML
  expect 0 retry kuberay-keep
  run 0 kuberay-cancel --detach <<'YAML'
cluster:
  kuberay: {image: "testbed.local/ray:2.54.0", workers: 1, cpus: 1}
steps:
  - scale: {cpus: 2}
  - kill_pods: {every: 10m, duration: forever}
YAML
  await shows kuberay-cancel '.faults | length > 0'
  expect 0 cancel kuberay-cancel
  save_histories
}

pack() { tar --sort=name --numeric-owner -C "$ROOT" -c "$1" | gzip -9n >"$ROOT/out/$1.tar.gz"; }
no_embedded_server() { ! pgrep -f -- --db-filename; }

stored() {
  start_server
  write_shared_files

  local store=(--results "$ROOT/store")
  expect 0 run speed.yaml --id fast "${store[@]}" --label build=1
  expect 41 run speed.yaml --id slow "${store[@]}" --set speed=50
  run 0 load "${store[@]}" <<YAML
steps:
  - check: $URL
  - load: {url: "$URL", rate: 20, duration: 3s, round: 1s, max_unmeasured: 2s}
gates: [load.availability > 0.5]
YAML
  mkdir shipped
  echo 'echo "attempt $LONGHAUL_ATTEMPT"; test "$LONGHAUL_ATTEMPT" -gt 2' >shipped/flaky.sh
  run 40 failed "${store[@]}" <<YAML
params: {speed: 100}
steps:
$(measure)
  - {id: flaky, command: {run: sh flaky.sh, working_dir: shipped}}
gates: [measure.speed == 100]
YAML
  expect 40 retry failed "${store[@]}"
  run 41 suite "${store[@]}" <<<'tests: [passes.yaml, flaky.yaml]'
  expect 0 bisect exits.yaml --id bisect --param code --values 0,1 --confirm 1 "${store[@]}"
  await no_embedded_server
  pack store

  # The open run has no timeout, so it can go on at any later date.
  rm -r "$LONGHAUL_HOME"
  expect 40 run flaky.yaml --id ended
  run 0 open --detach <<YAML
params: {speed: 100}
steps:
$(measure)
  - sleep: forever
  - {id: after, command: echo carried on}
gates: [measure.speed == 100]
YAML
  await running open sleep
  local port
  port=$(jq .grpc "$LONGHAUL_HOME/embedded/ports.json")
  await sh -c "temporal workflow show --address 127.0.0.1:$port --workflow-id open/attempt-1/sleep | grep WorkflowTaskCompleted"
  await jq -e '.steps[1].status == "running"' "$LONGHAUL_HOME/results/open/result.json"
  kill -KILL "$(pgrep -f -- --embedded-run=open)"
  await no_embedded_server
  pack home
}

# inside is the first process of a part's namespaces.
inside() {
  local part=$1 work=$2 temporal=$3 python=$4
  ROOT=/tmp/longhaul-$5
  hostname fixture
  ip link set lo up
  cd "$work"
  mount --no-canonicalize --bind tmp /tmp
  mkdir -p "$ROOT/ray" "$ROOT/tests" "$ROOT/user"
  ln -s "$temporal" "$ROOT/bin/temporal"
  [ "$part" != ray ] || mount --bind "$(dirname "$python")/.." "$ROOT/ray"
  cd "$ROOT/tests"
  exec env -i PATH="$ROOT/bin:/usr/bin:/bin" HOME="$ROOT/user" LONGHAUL_HOME="$ROOT/home" LONGHAUL_CACHE="$ROOT/cache" \
    TEMPORAL_VERSION_CHECK_DISABLED=1 ROOT="$ROOT" bash "$ROOT/record.sh" perform "$part"
}

# contents prints a fixture, with the payloads of a history decoded.
contents() {
  zcat "$1"
  [[ $1 != *.json.gz ]] || zcat "$1" | jq -r '.. | .data? | strings | @base64d'
}

program() { jq -r --arg name "$1" '.[] | select(.name == $name and .status == "ok") | .detail | split(" ")[1]' "$WORK/doctor.json"; }

main() {
  local checkout=$1 parts=("${@:2}") name part root temporal python file enter
  [ ${#parts[@]} -gt 0 ] || parts=(plain mishaps ray kuberay stored)
  [ -z "$(git -C "$checkout" status --porcelain)" ] || die "$checkout has changes"
  name=$(git -C "$checkout" rev-parse --short=7 HEAD)
  # The test of the recorded home holds this too, and ends every process that has that home.
  exec 9>>"/tmp/longhaul-$name.lock"
  flock 9
  WORK=$(mktemp -d)
  export TESTBED_NAME=record CGO_ENABLED=0
  trap '"$REPO/testbed/testbed.sh" down; rm -rf "$WORK"' EXIT
  go -C "$checkout" build -o "$WORK/bin/" ./cmd/longhaul
  [[ ${parts[*]} != *plain* ]] || go -C "$checkout/examples/own-kind" build -o "$WORK/bin/own-kind" .
  LONGHAUL_HOME=$WORK/home "$WORK/bin/longhaul" doctor --json >"$WORK/doctor.json" || true
  temporal=$(program temporal) python=$(program ray)
  [ -n "$temporal" ] && [[ -n $python || ${parts[*]/kuberay/} != *ray* ]] || die "a program is missing: run longhaul doctor --install"

  for part in "${parts[@]}"; do
    root=$WORK/$part/tmp/longhaul-$name enter=(unshare --net)
    mkdir -p "$root/out"
    cp -rl "$WORK/bin" "$root/"
    cp "$SELF" "$checkout/examples/own-kind/disk.yaml" "$root/"
    if [ "$part" = kuberay ]; then
      enter=("$REPO/testbed/testbed.sh" exec unshare)
      "$REPO/testbed/testbed.sh" up
      "$REPO/testbed/testbed.sh" exec kubectl config view --raw >"$root/kubeconfig"
    fi
    "${enter[@]}" --mount --uts --pid --mount-proc --fork --kill-child bash "$SELF" inside "$part" "$WORK/$part" "$temporal" "$python" "$name"
    for file in "$root"/out/*; do
      ! grep -aoF -e "$HOME/" -e "$REPO" -e "$(realpath "$checkout")" -e "$WORK" -e "@$(hostname)" <(contents "$file") ||
        die "$(basename "$file") tells of this machine"
    done
    if [ "$part" = stored ]; then
      install -D -m 644 -t "$REPO/e2e/testdata/$name" "$root"/out/*
    else
      install -D -m 644 -t "$REPO/workflows/testdata/histories/$name" "$root"/out/*
    fi
  done
}

case ${1:-} in
  inside) "$@" ;;
  perform) "$2" ;;
  '' | -*) sed -n '2,16s/^# \?//p' "$0"; exit 2 ;;
  *) main "$@" ;;
esac
