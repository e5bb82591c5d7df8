#!/bin/bash
# Each kind of file has limits, and what is beyond them is refused with one line and in little memory.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# Each takes the file as its last word.
readers=(
    '256 fauxband topo'
    '256 fauxband topo pair --node-name-map'
    '64 fauxband traffic --pattern incast --bytes 1 --partitions'
    "64 fauxband up --name limits --trunk 0/2:shm:limits-$$ --partitions"
    '64 fauxband traffic --pattern'
    '8 fauxband replay'
    '1 fauxband test'
    '16 pm_configuration'
    '1 catalogue'
)

# These two give the status that expect_refusal wants.
pm_configuration() {
    pmtest -config "$1" || return 125
}

catalogue() {
    ND_CATALOGUE=$1 nd_install -l || return 125
}

truncate -s 10G huge
mkdir folder
for reader in "${readers[@]}"; do
    read -r limit command <<<"$reader"
    read -ra words <<<"$command"
    expect_refusal "huge: larger than the limit of $limit MiB" "${words[@]}" huge
    expect_refusal "/dev/zero: larger than the limit of $limit MiB" "${words[@]}" /dev/zero
    expect_refusal 'folder(: Is a directory| holds no)' "${words[@]}" folder
    ((limit > 16)) || expect_refusal "larger than the limit of $limit MiB" "${words[@]}" <(yes '# A comment.')
done
expect_refusal 'needs a regular file' fauxband run --trunk "0/2:shm:limits-$$" --partitions <(echo) -- true
expect_refusal 'is a pipe, but each run reads it anew' fauxband explore --partitions <(echo) -- true
expect_refusal "keeps none of the shell's descriptors" fauxband up --name limits --topology <(echo)
mapfile -t parts < <(seq -f --part=%g 257)
expect_refusal 'at most 256 parts' fauxband run "${parts[@]}" -- true

# repeat COUNT TEXT
repeat() {
    yes "$2" | head -n "$1" | tr -d '\n' || true
}

scenario() {
    printf '%s\n' 'version: 1' "${@:2}" >scenario.yaml
    expect_refusal "^fauxband: scenario.yaml:[0-9]+: $1" fauxband test scenario.yaml
}
scenario 'its aliases make the file larger than the limit of 4 MiB' \
    "name: &long $(repeat 100000 x)" "commands: [run: [$(repeat 100000 '*long,')]]"
scenario 'its aliases make the file larger' "a: &a [$(repeat 999 x,)]" "b: &b [$(repeat 999 '*a,')]" \
    "c: &c [$(repeat 999 '*b,')]" "d: [$(repeat 999 '*c,')]"
scenario 'aliases are nested too deeply' 'commands: &loop [*loop]'
scenario 'more than the limit of 1000 anchors' "name: [$(seq -f '&a%g x,' 1001 | xargs)]"
scenario 'more than 1000 keys' "commands: [{run: x, env: {$(seq -f 'A%g: x,' 1001 | xargs)}}]"
seq -f '%%TAG !%g! tag' 1000 >scenario.yaml
expect_refusal 'more than the limit of 100 directives' fauxband test scenario.yaml

repeat 100000 '[' >deep.replay
expect_refusal 'deep.replay:1: .*maximum parsing depth' fauxband replay deep.replay

echo 'SwitchName=s Nodes=n[0-999999999][0-999999999]' >topology.conf
expect_refusal 'topology.conf:1: more than 254 names' fauxband topo topology.conf

printf '%s\n' 'BOX box' 'P1 -> HCA host P1' >plan.topo
printf '%s\n' 'SYSTEM BOARD' 'SUBSYSTEM BOARD inner' 'TOPSYSTEM BOX' 'SUBSYSTEM BOARD outer' >box.ibnl
expect_refusal 'nested more than 8 deep' fauxband topo plan.topo

expect_refusal 'longer than 1024 bytes' fauxband run --fault "link-down $(repeat 2000 x)" -- true
