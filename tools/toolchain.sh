# shellcheck shell=sh
# For a distribution that has no GCC 16 or CMake 4.4. From the top folder: . tools/toolchain.sh
# Puts conda-forge's in the build folder, and has this shell use them.
toolchain=$(realpath -m "${BUILD_DIR:-build}/toolchain")
[ -d "$toolchain" ] || micromamba create -qy -p "$toolchain" -c conda-forge gcc_impl_linux-64=16 cmake=4.4 || return
export PATH="$toolchain/bin:$PATH"
# With the machine's own libraries, so that what it builds needs no toolchain to run.
export CC="x86_64-conda-linux-gnu-gcc --sysroot=/ -specs=builtin.specs"
export LDFLAGS=-Wl,-rpath-link,/usr/lib/x86_64-linux-gnu
