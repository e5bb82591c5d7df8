# shellcheck shell=bash
# Helpers for script tests. Source it first:
#
#     . "$(dirname "$0")/../lib.sh"
#
# The test then runs as a user who is not root, in an empty folder that is removed afterwards, and stops at the
# first command that fails. $SOURCE is the root of the sources, $HERE the script's folder, $BUILD the build's.
set -euo pipefail

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
HERE=$(cd "$(dirname "$0")" && pwd)
BUILD=$(cd "$(dirname "$(command -v fauxband)")/.." && pwd)
# Root's own TMPDIR may be closed to others.
SCRATCH=$( ((EUID)) || unset TMPDIR; mktemp -d)
# Valgrind, in that stage of CI. Put "${CHECK[@]}" before a cmocka suite.
# shellcheck disable=SC2034
read -ra CHECK <<<"${CHECKER:-}"
CLEAN_UP=:
trap 'eval "$CLEAN_UP"; rm -rf "$SCRATCH"' EXIT
trap 'exit 143' TERM INT HUP

as_nobody() {
    setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
}

# Root's folders may be closed to others; then the test gets a view of its own of what it needs.
copy_for_nobody() {
    local from=$1 to=$2
    mkdir -p "$to"
    shift 2
    for name; do
        [[ -e $from/$name ]] || continue
        mkdir -p "$(dirname "$to/$name")"
        cp -RL "$from/$name" "$to/$name"
    done
    chmod -R a+rX "$to"
}

rerun_as_nobody() {
    local script=${HERE#"$SOURCE"/}/${0##*/} source=$SOURCE build=$BUILD
    chmod 755 "$SCRATCH"
    install -d -o nobody "$SCRATCH/home"
    if ! as_nobody test -r "$SOURCE/$script" -a -x "$BUILD/bin/fauxband"; then
        source=$SCRATCH/view/source build=$SCRATCH/view/build
        copy_for_nobody "$SOURCE" "$source" README.md docs drivers scenarios tests tools ../shared/data
        copy_for_nobody "$BUILD" "$build" bin tests/bin share
        (cd "$BUILD" && find lib \( -name '*.so*' -o -name libgm.a \) -exec cp -P --parents -t "$build" {} +)
        chmod -R a+rX "$SCRATCH/view"
    fi
    set -- "${@/#"$SOURCE"/$source}"
    cd "$SCRATCH/home"
    as_nobody env HOME="$PWD" TMPDIR="$PWD" USER=nobody LOGNAME=nobody \
        PATH="$build/tests/bin:$build/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin" \
        bash "$source/$script" "${@/#"$BUILD"/$build}"
}

# A test that needs root sets KEEP_ROOT=1 before it sources this file.
if ((EUID == 0)) && [[ -z ${KEEP_ROOT:-} ]]; then
    rerun_as_nobody "$@"
    exit
fi
cd "$SCRATCH"

fail() {
    echo "FAIL: ${0##*/}:${BASH_LINENO[-2]}: $*" >&2
    exit 1
}

skip() {
    echo "SKIP: $*" >&2
    exit 77
}

# at_exit COMMAND: runs that line of shell when the test ends, however it does.
at_exit() {
    CLEAN_UP="{ $1; } || true; $CLEAN_UP"
}

# need PROGRAM...: skips the test unless all are installed.
need() {
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

# need_seeds: skips the rest of the test where seeded runs do not work.
need_seeds() {
    fauxband run --seed 1 -- true 2>err || skip "this machine cannot make seeded runs: $(<err)"
}

# expect_status STATUS COMMAND...: runs it, with its standard output in ./out and its standard error in ./err.
expect_status() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    ((status == wanted)) || fail "status $status, not $wanted, from: $*"$'\n'"$(tail -n 40 out err)"
}

# run COMMAND...: the same, for a command that must succeed.
run() {
    expect_status 0 "$@"
}

# expect_match REGEX [FILE...], expect_no_match REGEX [FILE...]: by default in ./out and ./err.
expect_match() {
    (($# > 1)) || set -- "$1" out err
    grep -Eq -- "$@" || fail "nothing matches '$1' in:"$'\n'"$(tail -n 40 "${@:2}")"
}

expect_no_match() {
    (($# > 1)) || set -- "$1" out err
    local status=0
    grep -E -- "$@" || status=$?
    ((status == 1)) || fail "the lines above match '$1', or grep failed"
}

# expect_equal SEEN WANTED
expect_equal() {
    [[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

# expect_refusal REGEX COMMAND...: bad input gets status 125 and one line, which matches.
expect_refusal() {
    expect_status 125 "${@:2}"
    expect_match "$1" err
    expect_equal "$(wc -l <err)" 1
}

# eventually COMMAND...: repeats it until it succeeds, for up to 30 s.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || fail "still not true after 30 s: $*"
        sleep 0.02
    done
}
