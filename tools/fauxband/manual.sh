#!/bin/bash
# manual.sh PROGRAM PAGE: writes fauxband(1), with the subcommands and options that the program's help gives.
set -euo pipefail
export LC_ALL=C
program=$1 page=$2

escaped_help() {
    "$program" "$@" --help | sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g"
}

# From help to roff. Options of `run` are described once, there.
describe() {
    escaped_help "$1" | awk -v name="$1" '
        function option() { return /^  \\-\\-/ }
        NR == FNR { if (option() && name != "run") { $1 = $1; of_run[$0] } next }
        /^Usage:/ { getline; sub(/^ +/, ""); getline blank; getline summary
                    print ".SS " name "\n.B " $0 "\n.PP\n" summary "."; next }
        /^Examples:/ { if (shares) print ".PP\nIt also takes options of\n.BR run ."
                       print ".PP\n.RS\n.EX"; examples = 1; next }
        examples && NF { sub(/^ +/, ""); gsub(/ (\\-\\-|:::) /, " \\e\n   &"); print }
        !examples && option() {
            $1 = $1
            if ($0 in of_run) { shares = 1; next }
            print ".TP\n.B " $1; sub(/^[^ ]+ /, ""); print "\\&" $0
        }
        END { print ".EE\n.RE" }' <(escaped_help run) -
}

subcommands=$("$program" --help | sed -nE '/^Examples/q; s/^  ([a-z]+) .*/\1/p')
described=$(for name in $subcommands; do describe "$name"; done)
mkdir -p "$(dirname "$page")"
sed -e "s/@VERSION@/$("$program" --version)/" -e '/@SUBCOMMANDS@/{r /dev/stdin' -e 'd}' \
    "$(dirname "$0")/fauxband.1.in" <<<"$described" >"$page"
