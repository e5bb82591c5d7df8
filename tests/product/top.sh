#!/bin/bash
# fauxband top, as text and on a terminal.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need ib_write_bw script

name=top-$$
at_exit "fauxband down --name $name 2>/dev/null"
run fauxband up --name $name
top=(fauxband top --name "$name" --interval 100ms)
shows() {
    "${top[@]}" --count 1 >out && grep -Eq "$1" out
}

run "${top[@]}" --count 2
expect_equal "$(grep -Ec '^node[0-3]/P1 +Active +4xEDR +0.00 +0.00 +0 +0 +0 +0$' out)" 8

fauxband on --name $name node0 ib_write_bw -F -q 3 -D 60 >/dev/null 2>&1 &
fauxband on --name $name node1 bash -c 'until ib_write_bw -F -q 3 -D 60 node0; do sleep 0.1; done' >/dev/null 2>&1 &
eventually shows '^node1/P1 +Active +4xEDR +[1-9][0-9.]+ +[0-9.]+ +[1-9][0-9]* +3 +0 +0$'
expect_match 'QPs: 6, 0 failed' out

run fauxband fault --name $name link-down node3/P1
run "${top[@]}" --count 1
expect_match '2 down' out
expect_match '^fault 1 .*link-down node3/P1' out
sed -n 5p out >first
expect_match '/P[14] +Down .* 1$' first

# It takes the screen, fills no more than that, and gives it back on q.
: >screen
{ eventually grep -q ERRORS screen && printf q; } |
    script -qfec "stty rows 7; ${top[*]}" screen >/dev/null
expect_match 'ports: 1 of [0-9]+ shown' screen
expect_match $'\e\\[\\?1049l' screen

expect_refusal 'not from 1ms to 1h' fauxband top --interval 0
expect_refusal 'negative' fauxband top --count -1
run fauxband down --name $name
expect_refusal "$name" "${top[@]}"
