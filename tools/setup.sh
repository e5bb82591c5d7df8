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

# Leaves in the build folder a kernel for tests/soft_roce_guest.sh, and its modules, numbered in their order.
unpack_guest_kernel() (
    local target package modules count=10
    target=$(realpath -m "$BUILD_DIR/guest-kernel") PATH=$PATH:/usr/sbin
    [[ ! -d $target ]] || return 0
    [[ $(uname -m) == x86_64 ]] && mkdir -p "$target.work/kept/modules" && cd "$target.work" || return
    trap 'rm -rf "$PWD"' EXIT
    package=$(apt-cache depends "$(packages_in guest)" | awk '$1 == "Depends:" { print $2 }') &&
        apt-get -qq -o APT::Sandbox::User=root download "$package" && dpkg -x ./*.deb . &&
        depmod -b . "${package#linux-image-}" && mv boot/vmlinuz-* kept/vmlinuz &&
        modules=$(modprobe -C /dev/null -d . -S "${package#linux-image-}" --show-depends -a \
            virtio_pci virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm ib_umad) || return
    while read -r module; do
        mv "$module" "kept/modules/$((count++))-${module##*/}" || return
    done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' <<<"$modules")
    mv kept "$target"
)

# configure FOLDER [CMAKE_OPTION...]: a folder that is already configured keeps its generator.
configure() {
    if ! command -v cmake >/dev/null; then
        echo "Fauxband needs CMake 4.4 and GCC 16. docs/install.md says where to get them." >&2
        return 1
    fi
    CMAKE_GENERATOR=Ninja cmake -S "$SOURCE" -B "$1" --log-level=WARNING "${@:2}"
}
