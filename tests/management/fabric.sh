# shellcheck shell=bash
# Helpers for the management scripts, whose cases are functions that run as guests.
# shellcheck source=tests/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
need opensm ibnetdiscover

# on_fabric FUNCTION [OPTION...]: runs the function on the first host of a new fabric.
on_fabric() {
    local status=0
    fauxband run "${@:2}" -- bash "$0" "$1" 2>summary || status=$?
    ((status == 0)) || fail "$* ended with status $status:"$'\n'"$(tail -n 60 summary)"
}

# dispatch "$@": as a guest, runs the case that is asked for and exits.
dispatch() {
    if (($#)); then
        "$1"
        exit
    fi
}

# spawn NAME COMMAND...: starts it with its output in NAME.out and its id in $SPAWNED, until the case ends.
spawn() {
    "${@:2}" >"$1.out" 2>&1 &
    SPAWNED=$!
    at_exit "kill -KILL $SPAWNED 2>/dev/null"
}

# opensm_on HOST [OPTION...]: its log is HOST.log.
opensm_on() {
    mkdir -p "$1"
    OSM_TMP_DIR=$1 OSM_CACHE_DIR=$1 exec fauxband on "$1" opensm -e -d2 -f "$PWD/$1.log" "${@:2}"
}

# says REGEX COMMAND...
says() {
    local text
    text=$("${@:2}" 2>&1) || true
    grep -Eq -- "$1" <<<"$text"
}

# field NAME COMMAND...: the value on the first line "NAME:.....VALUE" of its output.
field() {
    "${@:2}" | sed -n "0,/^\s*$1:\?\.\.*/s///p"
}

lid_of() {
    fauxband on "$1" cat /sys/class/infiniband/mlx5_0/ports/1/lid | xargs printf %d
}

# pingpong SERVER CLIENT [OPTION...]
pingpong() {
    spawn server fauxband on "$1" ibv_rc_pingpong -e -c "${@:3}"
    eventually says ' iters in ' fauxband on "$2" ibv_rc_pingpong -e -c "${@:3}" "$1"
    wait "$SPAWNED"
}
