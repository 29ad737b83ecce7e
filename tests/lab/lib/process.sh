# shellcheck shell=bash disable=SC2154
# Background services. One is known by its process id, start time and boot, so that a file left
# by an unclean end can never name somebody else's process.

identity() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

pid_of() {
  local pid _
  read -r pid _ <"$state/$1.pid"
  echo "$pid"
}

running() {
  [[ -s $state/$1.pid && $(identity "$(pid_of "$1")") == "$(<"$state/$1.pid")" ]]
}

# The command must end in `exec`. It gets a process group of its own, out of reach of the caller's Ctrl-C.
start_service() {
  local name=$1
  shift
  set -m
  "$@" </dev/null >>"$logs/$name.log" 2>&1 7>&- 9>&- &
  set +m
  disown $!
  identity $! >"$state/$name.pid"
}

stop_service() {
  if running "$1"; then kill -KILL -- "-$(pid_of "$1")" 2>/dev/null || true; fi
  while running "$1"; do sleep 0.1; done
  rm -f "$state/$1.pid"
}

await_service() {
  local name=$1 deadline=$((SECONDS + 300))
  shift
  until "$@" >/dev/null 2>&1; do
    running "$name" || die "$name ended: $(tail -n 3 "$logs/$name.log") (see $logs)"
    ((SECONDS < deadline)) || die "$name was not ready in time (see $logs)"
    sleep 0.5
  done
}

# Prints the first of COUNT loopback ports in a row that nothing listens on.
free_ports() {
  local first port
  while true; do
    first=$((12000 + RANDOM % 8000))
    for ((port = first; port < first + $1; port++)); do
      grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$port") " /proc/net/tcp{,6} && continue 2
    done
    echo "$first"
    return
  done
}
