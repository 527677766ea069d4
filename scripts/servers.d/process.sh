# Starts and ends the servers' processes. The file of a server NAME defines launch_NAME and ready_NAME,
# and prepare_NAME for what is done once, before the first launch.

# Whether something listens on the port $1.
listens() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Prints a port that nothing listens on, among the 1,500 from $1.
free_port() {
  local port
  while port=$(($1 + RANDOM % 1500)) && listens "$port"; do :; done
  echo "$port"
}

# Runs a command in the background as the server $1. Its arguments must mention $state, for `running`.
spawn() {
  local name=$1
  shift
  nohup "$@" >>"$state/$name.log" 2>&1 </dev/null &
  echo $! >"$state/$name.pid"
}

# Whether the saved id is still our server's, and not that of a later process.
running() {
  [ -f "$state/$1.pid" ] && [[ $(ps -ww -o args= -p "$(cat "$state/$1.pid")") == *"$state"* ]]
}

launch() {
  "launch_$1"
  for _ in $(seq 2400); do
    sleep 0.25
    "ready_$1" && return
    # Not `running`: a launcher has no command line while it hands over to the next program.
    kill -0 "$!" 2>/dev/null || break
  done
  tail -n 30 "$state/$1.log" >&2
  echo "$1 did not start" >&2
  return 1
}

# Starts the servers of one argument in turn, and the arguments side by side.
start_together() {
  local chain name job jobs=() status=0
  for chain in "$@"; do
    for name in $chain; do
      "prepare_$name"
      launch "$name"
    done &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

end() {
  running "$1" || return 0
  local pid signal=KILL
  pid=$(cat "$state/$1.pid")
  # PostgreSQL must end its own children, and free its shared memory.
  [ "$1" != postgres ] || signal=QUIT
  kill -$signal "$pid"
  # A dying process loses its command line before it lets go of its lock and ports.
  for _ in $(seq 200); do
    kill -0 "$pid" 2>/dev/null || break
    sleep 0.1
  done
}
