#!/bin/bash
# manual_commands.sh PAGE...: runs the fauxband commands in the code blocks of these pages, in order.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# A command must pass, unless it follows "$ ": then it may fail as a program does, and must print the lines
# that are shown below it, numbers aside. One that names a file of the reader's own, with ./, is left out.
need opensm ibnetdiscover ib_write_bw
[[ $(uname -m) == x86_64 ]] || skip "the examples use seeds, which need x86-64"
cp -R "$SOURCE/scenarios" .
name=manual-$$
at_exit "fauxband down --name $name 2>/dev/null"

without_numbers() {
    sed -E 's/0x[0-9a-f]+|\<[0-9a-f]{16}\>|[0-9.]+/N/g; s/ +/ /g'
}

for page; do
    commands=0 showing=false
    while read -ru 3 line; do
        if [[ $line =~ ^(\$ |- run: )?(fauxband [a-z-].*) ]]; then
            prompt=${BASH_REMATCH[1]} command=${BASH_REMATCH[2]} showing=false status=0
            [[ $command != *' ./'* ]] || continue
            command=$(sed -E "/--name/! s/^fauxband (up|down|on|ssh|status|top|fault)\>/& --name $name/
                              /--count/! s/^fauxband top/& --count 1 --interval 10ms/" <<<"$command")
            bash -c "$command" </dev/null >out 2>&1 || status=$?
            [[ $prompt != '$ ' ]] || showing=true
            ((status == 0)) || { $showing && ((status < 124)); } ||
                fail "$page: status $status from: $command"$'\n'"$(tail out)"
            ((++commands))
        elif [[ -z $line || $line == '$ '* ]]; then
            showing=false
        elif $showing && [[ $line != ... ]]; then
            grep -qF -- "$(without_numbers <<<"$line")" <(without_numbers <out) ||
                fail "$page: '$command' does not print: $line"$'\n'"$(tail out)"
        fi
    done 3< <(sed -e ':join' -e '/\\$/{N; s/\\\n *//; b join' -e '}' "$SOURCE/$page" |
        awk '/^ *```/ { fenced = !fenced; print ""; next } { print fenced || /^    / ? $0 : "" }')
    ((commands)) || fail "$page has no command"
done
