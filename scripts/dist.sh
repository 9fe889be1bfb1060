#!/usr/bin/env bash
# Make the sdist and from it a manylinux wheel, in dist/. Install each, and the last commit by its
# git URL, into an empty environment outside the checkout, and use it there.
. "$(dirname "$0")/common.sh"
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

for platform in linux macos windows; do
    cibuildwheel --platform $platform --print-build-identifiers | xargs
done

rm -rf "$checks/dist" dist
enter_copy dist
unset PYTHONPATH
find . -type f -not -path "./.*" | cut -c3- | sort >"$outside/tracked"
python -m build --quiet --installer uv --outdir "$outside"
auditwheel show "$outside"/*.whl
auditwheel repair --wheel-dir "$root/dist" "$outside"/*.whl
cp "$outside"/*.tar.gz "$root/dist"
cd "$outside"

echo "The sdist holds the tracked files, and the wheel the package's, with nothing else:"
tar -tf ./*.tar.gz | cut -d/ -f2- | grep -vE '^$|/$|egg-info|^PKG-INFO|^setup.cfg' | sort | diff tracked -
python -m zipfile --list "$root"/dist/*.whl | awk 'NR > 1 { print "src/" $1 }' |
    grep -vE '/$|dist-info|\.so$' | sort | diff <(grep ^src/ tracked | grep -vE '\.(pyx|pxd|h)$') -

install_and_run() {
    echo "From $1:"
    uv venv --quiet --clear --python "$(command -v python)" environment
    python -m pip --python environment install --quiet --no-compile --no-cache-dir "$1"
    environment/bin/cellkin info
    environment/bin/cellkin demo --out demo | grep "but was labelled"
    test -s demo/report.html
    rm -r demo
}
install_and_run "git+file://$root"
install_and_run "$root"/dist/*.tar.gz
install_and_run "$root"/dist/*.whl

mypy --strict --python-executable environment/bin/python "$root/scripts/typed_program.py"
environment/bin/python -c '
import numpy, time
start = time.perf_counter()
import cellkin
milliseconds = 1000 * (time.perf_counter() - start)
print(f"import cellkin adds {milliseconds:.1f} ms to NumPy")
assert milliseconds < 50'
ls -sh "$root/dist"
