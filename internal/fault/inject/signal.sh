# Finds, kills, freezes and thaws Ray's processes where they run. It needs only sh, and /proc or ps.
# A process is named as PID:BIRTH, so one that has taken over a pid is never signalled.
# Each fault has a folder in $marks, which keeps it from happening twice.

# look PID sets name, state, parent and birth, or fails if the process has ended.
look() {
  if [ -d /proc/self ]; then
    { read -r line <"/proc/$1/stat"; } 2>/dev/null || return 1
    name=${line#*(} name=${name%)*}
    set -- ${line##*) }
    state=$1 parent=$2 birth=${20}
  else
    set -- $(ps -o state= -o ppid= -o lstart= -o ucomm= -p "$1")
    [ $# -ge 8 ] || return 1
    state=${1%"${1#?}"} parent=$2 birth=$4$5-$6-$7 name=$8
  fi
  [ "$state" != Z ]
}

pids() { if [ -d /proc/self ]; then (cd /proc && echo [0-9]*); else ps -A -o pid=; fi; }

words() { if [ -d /proc/self ]; then tr '\0' ' ' 2>/dev/null <"/proc/$1/cmdline"; else ps -ww -o args= -p "$1"; fi; }

# named NAME TEXT prints the pid of a program with that text in its command line.
named() {
  for pid in $(pids); do
    if look "$pid" && [ "$name" = "$1" ]; then
      case $(words "$pid") in *"$2"*) echo "$pid" && return ;; esac
    fi
  done
}

# family PID prints that process and all below it.
family() {
  pairs= members=" $1 " before=
  for pid in $(pids); do look "$pid" && pairs="$pairs $pid:$parent"; done
  while [ "$members" != "$before" ]; do
    before=$members
    for pair in $pairs; do
      case $members in *" ${pair%:*} "*) ;; *" ${pair#*:} "*) members="$members${pair%:*} " ;; esac
    done
  done
  echo "$members"
}

alive() { look "${1%%:*}" && [ "$birth" = "${1#*:}" ]; }
frozen() { alive "$1" && [ "$state" = T ]; }
ended() { ! alive "$1"; }

send() {
  signal=$1
  shift
  for process; do alive "$process" && kill "-$signal" "${process%%:*}" 2>/dev/null; done
}

confirm() {
  for _ in $(seq 100); do "$@" && echo hit && return; sleep 0.05; done
  echo "no effect"
}

# identify TARGET NODE PID prints a target's process, if that belongs to the node.
identify() {
  found=
  [ "$1" = redis ] || raylet=$(named raylet "--node_id=$2")
  case $1:${raylet:-} in
    redis:) if [ -n "${redis_pid_file:-}" ]; then found=$(cat "$redis_pid_file"); else found=$(named redis-server ""); fi
      look "$found" && [ "$name" = redis-server ] || found= ;;
    *:) ;;
    node:*) found=$raylet ;;
    gcs:*) session=$(words "$raylet") session=${session#*--session_dir=}
      found=$(named gcs_server "--log_dir=${session%% --*}/") ;;
    *) case $(family "$raylet") in *" $3 "*) found=$3 ;; esac ;;
  esac
  if [ -n "$found" ] && look "$found"; then echo "$found:$birth"; else echo gone; fi
}

# victims TARGET PROCESS prints what a fault hits. Of a node, that leaves out what runs this script.
victims() {
  echo "$2"
  [ "$1" = node ] || return 0
  own=" " pid=$$
  while [ "$pid" -gt 1 ] && look "$pid"; do own="$own$pid " pid=$parent; done
  for pid in $(family "${2%%:*}"); do
    case "$own${2%%:*} " in *" $pid "*) ;; *) look "$pid" && echo "$pid:$birth" ;; esac
  done
}

# status MARK PROCESS prints hit, untouched or gone.
status() {
  if [ -d "$marks/$1" ]; then echo hit; elif alive "$2"; then echo untouched; else echo gone; fi
}

# claim MARK PROCESS succeeds once for a fault, and else prints its status.
claim() {
  alive "$2" && mkdir "$marks/$1" 2>/dev/null && return
  status "$1" "$2" | sed 's/untouched/no effect: its mark cannot be written/'
  return 1
}

# kill_once MARK PROCESS TARGET
kill_once() {
  claim "$1" "$2" || return 0
  send KILL $(victims "$3" "$2")
  confirm ended "$2"
}

# kill_after MARK PROCESS TARGET SECONDS leaves a timer, which no end of longhaul stops.
kill_after() {
  (
    trap '' HUP INT TERM
    sleep "$4"
    kill_once "$1" "$2" "$3"
  ) </dev/null >/dev/null 2>&1 &
}

# freeze_once MARK PROCESS TARGET SECONDS. What stops the target is also its timer, so no end of longhaul can part the two.
freeze_once() {
  claim "$1" "$2" || return 0
  victims "$3" "$2" >"$marks/$1/victims"
  (
    trap '' HUP INT TERM
    all=$(cat "$marks/$1/victims")
    send STOP $all
    frozen "$2" || sleep 0.1
    frozen "$2" && : >"$marks/$1/frozen"
    sleep "$4" &
    look $! && echo "$!:$birth" >"$marks/$1/timer"
    wait
    [ -e "$marks/$1/thawed" ] || send CONT $all
    : >"$marks/$1/thawed" # A second SIGCONT could end a later freeze.
  ) </dev/null >/dev/null 2>&1 &
  confirm was_frozen "$1" "$2"
}

was_frozen() { [ -e "$marks/$1/frozen" ] || frozen "$2"; }

# thaw MARK ends a freeze, or keeps one from beginning late.
thaw() {
  if ! mkdir "$marks/$1" 2>/dev/null && [ ! -e "$marks/$1/thawed" ]; then
    send CONT $(cat "$marks/$1/victims" 2>/dev/null)
    : >"$marks/$1/thawed"
    send KILL $(cat "$marks/$1/timer" 2>/dev/null)
  fi
  echo thawed
}
