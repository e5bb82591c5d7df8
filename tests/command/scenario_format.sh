#!/bin/bash
# fauxband test: each kind of expectation can be met and can be missed, and bad scenarios are refused.
# shellcheck disable=SC2016 source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need xmllint

mkdir -p 'good/more here'
fauxband topo pair --to ibnetdiscover >'good/more here/two.net'
cat >'good/more here/whole.yml' <<'END'
version: 1
name: all <of> it
topology: two.net
grace: 0
faults: [link-down node1/P1]
commands:
  - host: node1
    run: echo "$GREETING from $(hostname)"; echo ready >&2; exec sleep 600
    env: {GREETING: hello, LD_PRELOAD: libm.so.6}
    ready: {output: ^ready$}
    expect: {status: stopped, output: [^hello from node1$, ready], no-output: node0}
  - host: node0
    run: [sh, -c, 'test -e two.net && exit 3']
    ready: exit
    expect: {status: 3}
  - host: node0
    run: sleep 0.1
    expect: {time: {min: 100ms}}
expect:
  - {counter: port_xmit_discards, port: node0/P1, value: 0}
  - {completion: IBV_WC_RETRY_EXC_ERR, count: 0}
  - summary: no traffic
  - time: {min: 100ms, max: 1h}
END
printf '\xef\xbb\xbfversion: 1\r\npace: False\r\ncommands:\r\n  - run: |\r\n      true\r\n      true\r\n' >good/windows.yaml
run fauxband test good --junit results.xml
expect_match '^\[./2\] ok +all <of> it' out
expect_match '^2 of 2 passed' out
expect_equal "$(xmllint --xpath 'string(//testcase/@name)' results.xml)" 'all <of> it'

cat >missed.yaml <<'END'
version: 1
faults: link-down node3/P1 at 1h
commands:
  - run: printf '<a>]]>&\001\377\n'
    expect:
      status: failure
      output: absent
      no-output: '<.>'
      time: {min: 1h}
  - run: exit 2
  - run: 'true'
expect:
  - {completion: 12, host: node0}
  - event: IBV_EVENT_PORT_ERR
  - {counter: link_downed, value: {min: 2}}
  - summary: absent
  - time: {min: 1h}
END
echo '{version: 1, timeout: 50ms, commands: {run: sleep 600}}' >slow.yaml
echo '{version: 1, commands: {run: [no-such-program], expect: {status: failure}}}' >absent.yaml
expect_status 1 fauxband test missed.yaml slow.yaml absent.yaml good/windows.yaml --junit results.xml
expect_equal "$(grep -oP 'missed.yaml:\K\d+' out | xargs)" '6 7 8 9 10 11 13 14 15 16 17'
expect_match 'seen: +fault 1 .* never fired' out
expect_match 'seen: +it exited with status 2' out
expect_match 'seen: +it timed out' out
expect_match 'cause, from the fabric' out
expect_match '^1 of 4 passed' out
expect_equal "$(xmllint --xpath 'concat(//testsuite/@failures, count(//failure), count(//testcase))' results.xml)" 334

# Two that each wait for the other pass only side by side.
for pair in a:b b:a; do
    echo "{version: 1, commands: {run: 'touch ${pair%:*}; until test -e ${pair#*:}; do sleep 0.01; done'}}" >"${pair%:*}.yaml"
done
run fauxband test --jobs 2 a.yaml b.yaml

# A CI job that is cancelled still gets its results: one passed, one stopped and one never started.
echo "{version: 1, commands: {run: 'echo last words; touch begun; exec sleep 600'}}" >endless.yaml
for signal in HUP INT TERM; do
    rm -f begun
    env --default-signal fauxband test --jobs 1 a.yaml endless.yaml b.yaml --junit results.xml >progress &
    eventually test -e begun
    kill -$signal $!
    expect_status $((128 + $(kill -l $signal))) wait $!
    expect_match '^1 of 3 passed' progress
    expect_equal "$(xmllint --xpath 'concat(count(//testcase), //testsuite/@skipped, count(//skipped))' results.xml)" 311
    expect_match 'last words' results.xml
done

# refused MESSAGE LINE...: with these lines behind a sound start. Nothing runs, not even a good one beside it.
refused() {
    printf '%s\n' 'version: 1' 'commands:' '  - run: "true"' "${@:2}" >bad.yaml
    expect_refusal "^fauxband: bad.yaml:$1" fauxband test good/windows.yaml bad.yaml
    expect_equal "$(<out)" ""
}
refused "4: unknown key 'topolgy'; the nearest is 'topology'" 'topolgy: pair'
refused "4: unknown key 'fault'; the nearest is 'faults'" 'fault: x'
refused "5: unknown key 'ouptut'; the nearest is 'output'" '    expect:' '      ouptut: x'
refused "4: unknown event 'port_err'; the nearest is 'IBV_EVENT_PORT_ERR'" 'expect: [event: port_err]'
refused "4: unknown counter 'link_down'; the nearest is 'link_downed'" 'expect: [counter: link_down]'
refused "4: unknown key 'port'" 'expect: [{completion: 12, port: node0/P1}]'
refused "4: 'commands' is given twice" 'commands: []'
refused "4: '1500' is not" 'mtu: 1500'
refused '5: ' 'faults:' '  - explode node0'
refused '4: the value is missing' 'topology:'
refused '4: expected one value, not a list' 'topology: [a, b]'
refused '4: .*regular expression' 'expect: [summary: (]'
refused '4: min is above max' 'expect: [time: {min: 2s, max: 1s}]'
refused '4: anything would meet' 'expect: [time: {}]'
refused '4: successes and flushes' 'expect: [completion: 5]'
refused '4: an exit status is at most 255' '    expect: {status: 256}'
refused "4: the command has no 'run'" '  - host: node1'
refused '4: a second document' '---' 'version: 1'
refused '4: indent with spaces, not with tabs' $'\tname: tab'
refused '4: remove this line of Markdown' '```'
refused '4: YAML does not take a no-break space' $'name:\xc2\xa0pasted' 'mtu: 256'
refused "4: unknown key .*, with a no-break space" $'\xc2\xa0host: node1'
refused '4: nested too deeply' "name: $(printf '[%.0s' {1..9999})"

echo 'version: 2' >bad.yaml
expect_refusal "bad.yaml:1: the format's version is '2'" fauxband test bad.yaml
echo 'commands: []' >bad.yaml
expect_refusal "'version: 1' is missing" fauxband test bad.yaml
: >bad.yaml
expect_refusal 'bad.yaml: the file is empty' fauxband test bad.yaml
expect_refusal 'nowhere.yaml' fauxband test nowhere.yaml
expect_refusal 'would be overwritten' fauxband test --junit a.yaml b.yaml
expect_refusal 'give a scenario' fauxband test

# Names can be checked only against the topology, but still get their line.
for line in '    host: node9' 'faults: link-down node9/P1' 'expect: {event: 10, host: node9}' 'topology: node9'; do
    printf '%s\n' 'version: 1' 'commands:' '  - run: "true"' "$line" >bad.yaml
    expect_status 125 fauxband test bad.yaml
    expect_match 'bad.yaml:4: .*node9' out
done
