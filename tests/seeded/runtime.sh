#!/bin/bash
# What a seeded run does to programs that use no adapter.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
exec </dev/null

# The emulated calls answer as the kernel's do.
run fauxband run -- seeded_kernel_calls
for seed in 1 2 3; do
    run fauxband run --seed $seed -- seeded_kernel_calls
done

# Nothing is left to chance, whatever the environment holds and wherever the output goes.
fauxband run --seed 1 -- seeded_chance >first 2>&1
expect_match 'seed 1: digest [0-9a-f]{16} of [0-9]+ events' first
! grep -qw xsave /proc/cpuinfo || expect_match '^vector 0$' first
expect_match '^trap 0$' first
for size in 1 333 5000; do
    EXTRA=$(printf '%*s' $size '') fauxband run --seed 1 -- seeded_chance 2>&1 7</dev/null | cat >again
    cmp first again
done
fauxband run --seed 2 -- seeded_chance >other 2>&1
for topic in order random ids; do
    [[ $(grep "^$topic" first) != "$(grep "^$topic" other)" ]] || fail "seeds 1 and 2 give the same $topic"
done

# Idle time is skipped, also for a program that was started with no environment.
run fauxband run --seed 1 -- sh -c 'sleep 86400; env -i date -u +%F'
expect_equal "$(cat out)" 2030-01-02

# Nor do files tell the truth.
volatile=(cat /proc/self/stat /proc/self/status /proc/stat /proc/uptime /proc/loadavg /proc/meminfo /proc/sys/kernel/random/uuid)
fauxband run --seed 1 -- "${volatile[@]}" >first
fauxband run --seed 1 -- "${volatile[@]}" | cmp first -

volatile=(sh -c 'touch /dev/shm/new; ls /proc/self/task; stat -Lc %i /dev/shm/new /dev/stdout; df /dev/shm')
fauxband run --seed 1 -- "${volatile[@]}" >first
fauxband run --seed 1 -- "${volatile[@]}" | cmp first -

# The run's folder has another name each time, and a container other namespaces.
# shellcheck disable=SC2016 # The guest's shell expands these.
volatile=(sh -c 'env; cat /proc/self/environ /proc/self/maps; command -v fauxband-ssh; cd $TMPDIR; pwd -P; exec 3>file
    stat -Lc "%i %h %s %y" . "$0" /proc /proc/self/ /proc/self/ns/pid; readlink /proc/thread-self /proc/self/fd/[13] /proc/self/ns/pid' "$PWD")
fauxband run --seed 1 -- "${volatile[@]}" >first
mkdir neighbour
fauxband run --seed 1 -- "${volatile[@]}" | cmp first -
expect_match '^pipe:\[[0-9]+\]$' first
expect_no_match "$(stat -Lc %i /proc/self/ns/pid)" first

# A lone command's bytes pass as they are, however many.
head -c 300000 /dev/urandom >input
run fauxband run --seed 1 -- sh -c 'cat | cat' <input
cmp input out

# A pipe is the same however slowly it delivers.
{ echo one && sleep 0.1 && echo two; } | fauxband run --seed 1 -- cat >first 2>&1
printf '%s\n' one two | fauxband run --seed 1 -- cat 2>&1 | cmp first -
expect_match '^two' first

# Either end of a FIFO waits for the other, also in the run's own folders.
for folder in "\$TMPDIR" /dev/shm .; do
    run fauxband run --seed 1 --timeout 20s -- sh -c "fifo=$folder/fifo; mkfifo \$fifo
        cat \$fifo & sleep 1; echo read >\$fifo; wait; echo written >\$fifo & sleep 1; cat \$fifo"
    expect_equal "$(xargs <out)" 'read written'
done

# Runs do not share names.
run fauxband run --seed 1 -- sh -c "mkdir /dev/shm/taken \$TMPDIR/taken && cat /proc/\$\$/comm"
expect_equal "$(cat out)" sh
run fauxband run --seed 1 -- sh -c "mkdir /dev/shm/taken \$TMPDIR/taken"

# The others are stopped in virtual time, and killed if they ignore that.
run fauxband run --seed 1 -- sh -c 'trap "echo asked" TERM; while :; do sleep 0.1; done' ::: true
expect_match '^node0: asked' out
expect_match ' in 3\.000'
run fauxband run --seed 1 --fault 'kill node0 at 1500ms' -- sh -c 'sleep 2; echo alive' ::: sleep 5
expect_no_match alive
expect_status 134 fauxband run --seed 1 -- sh -c 'ulimit -c 0; kill -ABRT $$'

expect_status 124 fauxband run --seed 1 -- seeded_chance deadlock
expect_match 'deadlock: '
expect_match 'node0 seeded_chance .* spins on memory at seeded_chance\+0x'
expect_match 'waits on a lock'
expect_match 'waits in read on descriptor [0-9]+ \(pipe\)'
expect_status 124 fauxband run --seed 1 --timeout 100ms -- seeded_chance count
expect_match 'timed out'
expect_no_match digest

# What cannot be repeated stops the run by name, with no digest.
expect_stop() {
    expect_status 125 fauxband run --seed 1 "${@:2}"
    expect_match "cannot be repeated: node0 .*$1"
    expect_no_match digest
}
expect_stop 'makes the system call io_uring_setup' -- seeded_chance io_uring
expect_stop 'sends urgent data' -- seeded_chance urgent
expect_stop 'asks for SIGIO' -- seeded_chance sigio
expect_stop 'without a call.* at seeded_chance\+0x' --compute-limit 50ms -- seeded_chance count
expect_stop 'is linked statically' -- ldconfig --version
expect_stop 'runs .*ldconfig, which is linked statically' -- sh -c 'ldconfig --version; true'
expect_stop "lists the machine's processes" -- ls /proc
head -c 2000000 /dev/zero | expect_stop 'more than 1 MiB' -- cat || (($? == 141))
expect_status 125 script -qec 'fauxband run --seed 1 -- cat' /dev/null
expect_match 'reads a standard input that is a terminal'

expect_refusal "not a whole number" fauxband run --seed -1 -- true
expect_refusal "needs --seed" fauxband run --replay-file live -- true
expect_refusal "needs commands" fauxband up --name "seeded-$$" --seed 1
expect_status 127 fauxband run --seed 1 -- no-such-program
expect_equal "$(cat err)" "fauxband: no-such-program: command not found"
