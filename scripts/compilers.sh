#!/usr/bin/env bash
# compilers.sh clang|one-lane [TESTS]: the kernel tests on the code that other platforms compile.
. "$(dirname "$0")/common.sh"
case $1 in
clang) # As on macOS.
    CC=${ccache:-}clang
    CELLKIN_BUILD_SIMD=$(fastest_instruction_set)
    ;;
one-lane) # As under MSVC, which has no vector types, variable-length arrays or void arithmetic.
    export CPPFLAGS="-DCELLKIN_ONE_LANE -Werror=vla -Werror=pointer-arith"
    CELLKIN_BUILD_SIMD=baseline
    ;;
esac
export CELLKIN_BUILD_SIMD
enter_copy "$1"
build_kernels
python -m pytest -m kernels "${@:2}"
