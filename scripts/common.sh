# What the checks share. Each works in its own copy of the tree, in build/checks/NAME.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
checks=$root/build/checks
if command -v ccache >/dev/null; then
    ccache="ccache "
    export CCACHE_NOHASHDIR=1
fi
export CC=${ccache:-}gcc

# Enter a copy of the tree. Unchanged files keep their times, so a second run builds little.
enter_copy() {
    mkdir -p "$checks/$1"
    cd "$checks/$1"
    [ ! -f .copied ] || xargs -0 rm -f <.copied
    git -C "$root" ls-files -z --cached --others --exclude-standard >.copied
    tar -C "$root" --null --files-from "$PWD/.copied" --ignore-failed-read -c | tar -x
    export PYTHONPATH=$PWD/src
}

# build_kernels [PYTHON]
build_kernels() {
    "${1:-python}" setup.py --quiet build_ext --inplace
}

fastest_instruction_set() {
    python -c "from cellkin._kernels import AVAILABLE; print(AVAILABLE[-1])"
}
