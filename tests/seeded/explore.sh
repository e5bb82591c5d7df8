#!/bin/bash
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# Failures are grouped by cause, whatever numbers are in them.
# shellcheck disable=SC2016
moody=(bash -c 'case $((RANDOM % 3)) in 0) echo "lost block $RANDOM"; exit 3 ;; 1) ulimit -c 0; kill -SEGV $$ ;; esac')
expect_status 1 fauxband explore --seeds 24 --out whole -- "${moody[@]}"
expect_match '^2 causes of failure in 24 seeds' out
expect_match '^node0 bash exits with status 3: lost block [0-9]+' out
expect_match '^node0 bash dies of Segmentation fault' out
expect_no_match 'takes only' out
expect_equal "$(find whole -name '*.replay' | wc -l)" 2
mv out whole.out
expect_status 1 fauxband explore --seeds 24 --out whole --jobs 1 -- "${moody[@]}"
cmp whole.out out

# Shards share the seeds out.
failures() {
    awk '/^  in [0-9]+ run/ { sum += $2 } END { print sum }' "$@"
}
for shard in 1 2 3; do
    expect_status 1 fauxband explore --seeds 24 --shard $shard/3 --out parts -- "${moody[@]}"
    expect_match ' in 8 seeds' out
    mv out shard$shard.out
done
expect_equal "$(failures shard?.out)" "$(failures whole.out)"

# After a fatal fault a program may fail, but must not hang.
pair=(bug-two-qp-order-fixed ::: bug-two-qp-order-fixed node0)
run fauxband explore --seeds 16 --fatal -- "${pair[@]}"
expect_status 1 fauxband explore --seeds 16 --fatal -- "${pair[@]::2}" sh -c "${pair[*]:2} || exec sleep infinity"
expect_match '^(hang|deadlock): ' out
expect_match "--fault '(kill|link-down|drop) " out

run fauxband explore --seeds 0 --fail-calls -- "${pair[@]}"
expect_match '^0 causes of failure in 0 seeds and [1-9][0-9]+ failed calls' out
expect_status 1 fauxband explore --seeds 0 --fail-calls -- sh -c 'ulimit -c 0; ibv_devinfo || kill -SEGV $$'
expect_match "--fault 'fail [a-z_]+ call 1 with ENOMEM on node0'" out
expect_status 1 fauxband explore --seeds 0 --fail-calls -- \
    sh -c 'ulimit -c 0; ! rping -c -a node1 2>&1 | grep rdma_connect: || kill -SEGV $$'
expect_match "--fault 'fail rdma_connect call 1 with ENOMEM on node0'" out
# Calls that release an object are not set-up.
# shellcheck disable=SC2016
run fauxband explore --seeds 0 --fail-calls -- "${pair[@]::2}" \
    sh -c 'ulimit -c 0; ! "$@" 2>&1 | grep ibv_de || kill -SEGV $$' sh "${pair[@]:2}"

# A scenario's expectations count, in the search and in the replay.
cat >even.yaml <<'YAML'
version: 1
commands:
  - run: echo $(($$ % 2))
    expect: {output: "0"}
YAML
expect_status 1 fauxband explore even.yaml --seeds 10 --out odd
expect_match '^even.yaml:4:' out
expect_status 1 fauxband replay odd/*.replay
expect_match 'even.yaml:4:'
expect_match 'the same as the recorded run'

# A search that a given fault never strikes has not passed.
expect_refusal 'link-down node3/P1 at 1h.* never fired' fauxband explore --seeds 3 --fault 'link-down node3/P1 at 1h' -- true
run fauxband explore --seeds 3 --fault 'link-down node3/P1 at 1s' -- sleep 2

# The progress bar is for terminals.
run script -qec 'fauxband explore --seeds 3 -- true' /dev/null
expect_match '\[#{30}\] 3/3' out

expect_refusal 'cannot be repeated.*io_uring_setup' fauxband explore -- seeded_chance io_uring
expect_refusal 'command not found' fauxband explore -- no-such-program
expect_refusal "no host 'nowhere'" fauxband explore -- @nowhere true
expect_refusal 'is not I/N' fauxband explore --shard 4/3 -- true
expect_refusal 'is not a number' fauxband explore --seeds 0 -- true
expect_refusal 'for one run' fauxband explore --pcap all.pcap -- true
expect_refusal 'cannot write into' fauxband explore --out even.yaml/found -- true
