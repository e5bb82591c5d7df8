#!/bin/bash
# Each kind of file gives the same result however it was saved.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need iconv jq

crlf() { sed 's/$/\r/'; }
cr() { tr '\n' '\r'; }
marked() { printf '\xef\xbb\xbf' && cat; }
utf16() { crlf | iconv -t UTF-16; }
unended() { head -c -1; }
pasted() { sed 's/ /\xc2\xa0/g'; }

# same FORMS FILE COMMAND...: the command reads the file, which comes on standard input.
same() {
    local forms=$1 file=$2 form
    shift 2
    tee clean >"$file"
    run "$@"
    mv out wanted
    for form in crlf cr marked unended $forms; do
        "$form" <clean >"$file"
        run "$@"
        cmp -s out wanted || fail "another result from $file, $form: $(diff wanted out)"
    done
}

same 'utf16 pasted' names fauxband topo pair --json --node-name-map names \
    <<<"$(fauxband topo pair --json | jq -r '.nodes[0].guid') \"gpu1 mlx5_0\""
expect_match gpu1

mkdir 'our types'
printf '%s\n' 'BOX box' '  P1 -> HCA host P1' >plan
printf '%s\n' 'TOPSYSTEM BOX' 'NODE SW 4 MT47396 U1' '  1 -4x-5G-> P1' |
    IBDM_IBNL_PATH='none:our types' same 'utf16 pasted' 'our types/BOX.IBNL' fauxband topo plan --json
expect_match 4xDDR

same 'utf16 pasted' partitions fauxband run --partitions partitions -- \
    cat /sys/class/infiniband/mlx5_0/ports/1/pkeys/1 <<<$'# Ours\nstorage = 0x10 : ALL=full ;'
expect_match 0x8010

same 'utf16 pasted' flows fauxband traffic --pattern flows --json <<<$'node0 node1 1000\nnode2 node3 4K'
expect_equal "$(jq .bytes out)" 5096

same 'utf16 pasted' pm.conf fauxband run -- pmtest -config pm.conf <<<$'0 node0 0001\n1 node1 0002'

ND_CATALOGUE=providers same '' providers nd_install -l <<<$'/one.so\n/two.so'
expect_match '^/two.so: '

same utf16 scenario.yaml sh -c 'fauxband test scenario.yaml >/dev/null && cat said' \
    <<<$'version: 1\ncommands:\n  - run: |\n      echo one >said\n      echo two >>said'
expect_match two

: >empty
expect_refusal 'empty: the file is empty' fauxband topo empty

need_seeds
run fauxband run --seed 1 --replay-file recorded -- echo hello
same utf16 replay fauxband replay replay <recorded
expect_match hello
