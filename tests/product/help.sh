#!/bin/bash
# The help, its examples, the manual page and the completion.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband --version
expect_match '^fauxband [0-9]+\.[0-9]+\.[0-9]+$'

# shellcheck source=tools/fauxband/completion.bash
. "$SOURCE/tools/fauxband/completion.bash"
offers() {
    COMP_WORDS=(fauxband "$@") COMP_CWORD=$#
    _fauxband fauxband "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}
expect_equal "$(offers to)" 'top topo'
expect_equal "$(offers run --repo)" --report
expect_equal "$(offers run --sm '')" 'builtin none'
expect_equal "$(offers run --link-layer = r)" roce
expect_equal "$(offers run --topology '')" ''
expect_equal "$(offers run -- ls --repo)" ''
expect_equal "$(offers run -- true ::: ibv_rc_pingp | cut -d' ' -f1)" ibv_rc_pingpong

sed 's/\\-/-/g' "$BUILD/share/man/man1/fauxband.1" >page
for subcommand in $(offers '' | sed 's/--[a-z]*//g'); do
    run fauxband "$subcommand" --help
    expect_match "^  fauxband $subcommand \[OPTION\.\.\.\]" out
    grep "^  fauxband $subcommand" out | grep -v 'OPTION' >>examples
    expect_match "^\.SS $subcommand$" page
    for option in $(offers "$subcommand" -); do
        expect_match "^\.B(R)? $option" page
    done
done
if command -v groff >/dev/null; then
    expect_equal "$(groff -man -ww -z "$BUILD/share/man/man1/fauxband.1" 2>&1)" ''
fi

# Every example works. Those for a fabric that stays get one of their own.
[[ $(uname -m) == x86_64 ]] || exit 0
need ibstat ib_send_lat
name=help-$$
at_exit "fauxband down --name $name 2>/dev/null"
mkdir scenarios
cp "$SOURCE/scenarios/link-down.yaml" scenarios
run fauxband run --seed 7 --replay-file fauxband-seed-7.replay -- true
{ grep ' up' examples; grep -Ev ' up| down$| top$' examples; grep ' down$' examples; } |
    sed -E "s/fauxband (up|down|on|ssh|status|top|fault)\>/& --name $name/; s/--count/--interval 10ms &/" >in_order
while read -ru 3 example; do
    run bash -c "$example" </dev/null
done 3<in_order
