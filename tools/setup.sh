# shellcheck shell=bash
# What tools/demo, tools/test and .ci/run share. BUILD_DIR, by default build/, is where they build.

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD_DIR=${BUILD_DIR:-$SOURCE/build}

# packages_in SECTION...: their names in tools/packages.
packages_in() {
    awk -v wanted=" $* " '
        { sub(/#.*/, "") }
        /^\[/ { gsub(/[][]/, ""); chosen = index(wanted, " " $1 " "); next }
        chosen && NF { print $1 }' "$SOURCE/tools/packages"
}

# install_missing SECTION...: the only step that needs privilege, and only if something is missing.
install_missing() {
    local missing=() as_root=() package installed
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu: install the likes of these yourself: $(packages_in "$@" | xargs)" >&2
        return
    fi
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
    for package in $(packages_in "$@"); do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null; then
            echo "Have root run this, then try again: apt-get install ${missing[*]}" >&2
            return 1
        fi
    fi
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y \
        --no-install-recommends "${missing[@]}" >/dev/null
}

# configure FOLDER [CMAKE_OPTION...]: a folder that is already configured keeps its generator.
configure() {
    CMAKE_GENERATOR=Ninja cmake -S "$SOURCE" -B "$1" --log-level=WARNING "${@:2}"
}
