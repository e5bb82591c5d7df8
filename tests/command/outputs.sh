#!/bin/bash
# What the command writes: no file is lost to bad input, no failure to write passes, and users' text stays text.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

load=(traffic --pattern incast --bytes 1K)
echo old | tee old a.pcap >a.html
fauxband topo pair --to ibnetdiscover | tee site.copy >site
echo 'node0 node1 1K' >flows
ln -s site link

for mistake in '--fault=link-down node9/P1' --partitions=none --report=none/a.html --report=./a.pcap; do
    expect_refusal . fauxband run --pcap a.pcap --report a.html "$mistake" -- true
    expect_refusal . fauxband "${load[@]}" --pcap a.pcap --report a.html "$mistake"
    cmp old a.pcap
    cmp old a.html
done
expect_refusal 'the capture would overwrite link, which is the topology' fauxband run --topology site --pcap link -- true
cmp site site.copy
expect_refusal 'would overwrite flows' fauxband traffic --pattern flows --report flows
expect_refusal 'would overwrite new' fauxband run --pcap new --report new -- true
expect_refusal 'cannot write the replay file' fauxband run --seed 1 --replay-file none/a -- touch ran
[[ ! -e new && ! -e ran ]] || fail "a run that was refused left a file"
run fauxband run --pcap /dev/null --report /dev/null -- true

echo '{version: 1, pcap: /dev/full, commands: {run: "true"}}' >full.yaml
expect_status 125 fauxband test full.yaml
expect_status 125 fauxband run --pcap /dev/full -- true
expect_status 125 fauxband run --report /dev/full -- false
at_exit "fauxband down --name full-$$ 2>/dev/null"
for output in --pcap --report; do
    run fauxband up --name "full-$$" "$output" /dev/full
    expect_status 125 fauxband down --name "full-$$"
    expect_match 'No space left' err
done

printf '%s\n' 'version: 1' 'name: "a\e[2Jb\u009b"' 'commands:' '- run: printf "c\033[2Jd"; false' >escapes.yaml
expect_status 1 fauxband test escapes.yaml
expect_match 'a \[2Jb' out
expect_match 'c \[2Jd' out
expect_no_match $'\e|\xc2\x9b'

for words in --version --help 'run --help' 'topo pair' "${load[*]}" 'test escapes.yaml' 'run -- fauxband status' \
    'run -- echo a ::: true'; do
    expect_status 125 sh -c "fauxband $words >/dev/full"
    expect_match 'cannot write the (output|report)' err
done

for option in --trunk=1/2:shm:traffic --part=leaf0 --replay-file=file; do
    expect_refusal 'cannot be used with built-in traffic' fauxband traffic --pattern incast --bytes 1K "$option"
done

# A signal ends a load that follows commands. The capture shows that the load has begun.
mkfifo packets
fauxband traffic --topology fat-tree:64 --pattern all-to-all --bytes 1G --timeout 60s --pcap packets -- true &
{
    head -c 1M >/dev/null
    kill -TERM $!
    cat >/dev/null
} <packets
expect_status 143 wait $!

need_seeds
expect_status 125 sh -c 'fauxband run --seed 1 -- echo a >/dev/full'
expect_status 125 fauxband run --seed 1 --replay-file /dev/full -- true
echo '{version: 1, seed: 1, replay-file: kept, commands: {run: "true"}}' >passes.yaml
echo '{version: 1, seed: 1, commands: {run: "false"}}' | tee one.yaml >other.yaml
expect_status 1 fauxband test passes.yaml one.yaml other.yaml
expect_equal "$(grep -o 'fauxband-seed-1.*replay' out | sort -u | xargs ls | wc -l)" 2
expect_refusal 'would overwrite kept' fauxband replay --pcap kept kept
run fauxband replay kept

# A command that is printed can be pasted.
for name in 'two words' $'it\'s\n\e\xff'; do
    run fauxband run --seed 1 --replay-file "$name" -- true
    run bash -c "$(grep -o 'fauxband replay .*' err)"
    expect_status 1 fauxband explore --seeds 1 --out "$name.found" -- false
    expect_status 1 bash -c "$(grep -o 'fauxband replay .*' out)"
done
