#!/usr/bin/env bash
# versions.sh oldest|newest PYTHON [TESTS]: build and test in a new environment on that Python,
# with the lowest versions that pyproject.toml allows or the highest that there are.
. "$(dirname "$0")/common.sh"
declare -A resolutions=([oldest]=lowest-direct [newest]=highest)
environment=$checks/$1-environment
install=(uv pip install --quiet --python "$environment" --only-binary :all:)

uv venv --quiet --clear --python "$2" "$environment"
python -c '
import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")
' >"$environment/build.txt"
"${install[@]}" --resolution "${resolutions[$1]}" --all-extras -r pyproject.toml -r "$environment/build.txt"
uv pip freeze --quiet --python "$environment" | tee "$environment/versions.txt" | xargs
"${install[@]}" --constraints "$environment/versions.txt" --group test

CELLKIN_BUILD_SIMD=$(fastest_instruction_set)
export CELLKIN_BUILD_SIMD
enter_copy "$1"
build_kernels "$environment/bin/python"
"$environment/bin/python" -m pytest "${@:3}"
