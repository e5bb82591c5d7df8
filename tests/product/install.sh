#!/bin/bash
# install.sh prefix|deb: Fauxband as it is installed, moved, and used by someone who is not root.
# Installing writes a list of files into the build folder, so that part keeps the builder's rights.
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

prefix="$SCRATCH/moved here"
if [[ $1 == deb ]]; then
    need dpkg-deb dpkg-shlibdeps file
    run cpack -D CPACK_COMPONENTS_ALL=main --config "$BUILD/CPackConfig.cmake" -B "$SCRATCH/package"
    run dpkg-deb --field package/fauxband_*.deb Depends
    expect_match 'ibverbs-providers.*libglib2'
    expect_no_match 'librte'
    dpkg-deb --extract package/fauxband_*.deb root
    mv root/usr "$prefix"
else
    run cmake --install "$BUILD" --prefix "$SCRATCH/first"
    mv first "$prefix"
fi
cp -R "$HERE/outside" .
chmod -R a+rwX .

user() {
    local command=(env -u CC HOME="$SCRATCH" TMPDIR="$SCRATCH" PATH="$prefix/bin:/usr/local/bin:/usr/bin:/bin" "$@")
    if ((EUID)); then "${command[@]}"; else as_nobody "${command[@]}"; fi
}

# Nothing may lead back to the sources or the build.
readelf -d "$prefix"/bin/* "$prefix"/lib/*.so | grep -E 'PATH|NEEDED' >dynamic
expect_no_match '(\[|:)/' dynamic
expect_no_match "(^|[^[:alnum:]]|-[IL])($BUILD|$SOURCE/|$SCRATCH)" "$prefix"/lib/pkgconfig/* "$prefix"/lib/cmake/Fauxband/*
ldd "$prefix"/bin/* "$prefix"/lib/*.so >libraries
expect_no_match 'not found' libraries

run user fauxband run -- ibv_rc_pingpong -c ::: ibv_rc_pingpong -c node0
expect_match 'packets .* crossed the fabric'
run user fauxband run --nic myri10g -- nd_pingpong -s ::: nd_pingpong -c node0
if [[ $(uname -m) == x86_64 ]]; then
    run user fauxband run --seed 1 -- ibv_devinfo
    expect_match 'digest'
fi
(cd "$prefix/share" && ls man/man1/fauxband.1 man/man3/gm_open.3 bash-completion/completions/fauxband)
[[ $1 == prefix ]] || exit 0

# For each driver, a program that includes its headers and needs a function from its library.
for package in "$prefix"/lib/pkgconfig/*.pc; do
    name=$(basename "$package" .pc)
    driver=${name#fauxband-}
    library=$(sed -nE 's/^Libs:[^ ]* [^ ]+ [^ ]+ -l([^ ]+).*/\1/p' "$package")
    headers=("$prefix/include/fauxband/${driver%-hw}"/*.h)
    function=$(nm -D --defined-only "$prefix/lib/lib$library.so" | awk '$2 == "T" { print $3 }' |
        grep -howFf - "${headers[@]}" | sed -n '$p')
    header=$(grep -lw "$function" "${headers[@]}" | sed -n '1s|.*/||p')
    cat >"outside/use_$driver.c" <<END
#include <$header>
void (*volatile function)(void) = (void (*)(void))$function;
int main(void) { return !function; }
END
    flags=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "$name")
    # It escapes the space in the prefix.
    run xargs cc -o "use_$driver" "outside/use_$driver.c" <<<"$flags"
    run "./use_$driver"
done

cmake=$(command -v cmake)
run user "$cmake" -G Ninja -S outside -B outside/build
run user "$cmake" --build outside/build
run user "$(command -v ctest)" --test-dir outside/build --output-on-failure
expect_match 'use-nd .* Passed'
