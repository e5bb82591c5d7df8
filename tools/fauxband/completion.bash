# shellcheck shell=bash
# Completion for fauxband. Subcommands, options and their choices come from its own help.

_fauxband_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$word")
}

# Where this offers nothing, bash completes the names of files.
_fauxband() {
    local program=${1/#\~/$HOME} word=$2 before=$3 subcommand=${COMP_WORDS[1]} help value
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _fauxband_offer -W "--help --version $("$program" --help | sed -nE '/^Examples/q; s/^  ([a-z]+) .*/\1/p')"
        return
    fi
    if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        [[ $before != -- && $before != ::: ]] || _fauxband_offer -c
        return 0
    fi

    help=$("$program" "$subcommand" --help 2>/dev/null) || return 0
    # Bash splits --option=value into three words.
    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
    value=$(awk -v option="$before=" 'index($1, option) == 1 { print substr($1, length(option) + 1) }' <<<"$help")
    if [[ $value =~ ^[a-z]+\| ]]; then
        _fauxband_offer -W "${value//|/ }"
    elif [[ -z $value && $word == -* ]]; then
        _fauxband_offer -W "--help $(sed -nE 's/^  (--[a-z-]+).*/\1/p' <<<"$help")"
    fi
}

complete -o default -F _fauxband fauxband
