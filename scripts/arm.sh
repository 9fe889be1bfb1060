#!/usr/bin/env bash
# Cross-compile the kernels for aarch64 and test them under qemu. Arguments go to pytest.
# Needs Debian's qemu-user and gcc-aarch64-linux-gnu; installs nothing outside build/.
. "$(dirname "$0")/common.sh"
system=$checks/arm-system
emulated=$system/usr/bin/emulated-python

if [ ! -d "$system/usr" ]; then
    mkdir -p "$system"/apt/{lists,archives}/partial
    apt=(
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
        -o Dir::State="$system/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$system/apt"
        -o Debug::NoLocking=1
    )
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$system"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$system"; done
    # -0 makes this file sys.executable, so that child processes are emulated too.
    printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L "%s" -0 "$0" "%s" "$@"\n' \
        "$system" "$system/usr/bin/python3" >"$emulated"
    chmod +x "$emulated"
fi

version=$("$emulated" -c "import sysconfig; print(sysconfig.get_python_version())")
uv pip install --quiet --target "$system/packages" --compile-bytecode --only-binary :all: \
    --python-platform aarch64-manylinux_2_28 --python-version "$version" \
    --requirements pyproject.toml Cython setuptools biopython hypothesis pytest scikit-learn

enter_copy arm
python setup.py --quiet --version >/dev/null # Runs Cython, which is slow under emulation.
PYTHONPATH+=:$system/packages
export CPPFLAGS="-I$system/usr/include/python$version -idirafter $system/usr/include"
CC=${ccache:-}aarch64-linux-gnu-gcc build_kernels "$emulated"

# Emulation is slow, so these are the quick comparisons of each kind of kernel with its oracle.
chosen="stored_experiments or agree or equals or test_as_in_r or match or both_precisions or shared_columns
    or ordinary_matrix or composite_measures or (every_route and ties) or manhattan_search or tree_tools"
"$emulated" -m cellkin.cli info
"$emulated" -m pytest -m kernels -k "$(xargs <<<"$chosen")" "$@" \
    tests/{differential,distance,flat,least_squares,normalization,profiling,properties,scores,trees}
