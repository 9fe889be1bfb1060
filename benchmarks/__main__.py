"""python -m benchmarks [NAME...] runs benchmarks/test_NAME.py, and rewrites its table.

Without names it runs all but those that start with "long".
Each module has a process of its own, so that none inherits another's memory, threads or crash.
"""

import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import cpuinfo
import psutil

from benchmarks import tables
from cellkin._kernels import INSTRUCTION_SET
from cellkin._parallel import thread_count

FOLDER = Path(__file__).parent
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "scanpy", "fastcluster")
R_VERSIONS = 'for (p in c("DESeq2", "edgeR", "limma")) cat(",", p, format(packageVersion(p)))'


def machine():
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"Measured on {thread_count()} cores ({cpuinfo.get_cpu_info()['brand_raw']}, "
        f"{INSTRUCTION_SET} kernels) with {psutil.virtual_memory().total / 2**30:.0f} GiB, under "
        f"{platform.system()}, with Python {platform.python_version()},\n{libraries}"
        f"{subprocess.getoutput(f'Rscript -e {R_VERSIONS!r} 2>/dev/null')}."
    )


def main(names):
    usual = sorted(set(FOLDER.glob("test_*.py")) - set(FOLDER.glob("test_long*.py")))
    modules = [FOLDER / f"test_{name}.py" for name in names] or usual
    start, failed = time.perf_counter(), []
    for module in modules:
        print(f"\n{module.name}", flush=True)
        options = ["-q", "--write-docs", "--benchmark-quiet", "--disable-warnings"]
        if subprocess.call([sys.executable, "-m", "pytest", module, *options]):
            failed.append(module.name)
    page = tables.PAGE.read_text(encoding="utf-8")
    rows = tables.rows_in(page)
    missed = [line for line in rows if tables.MISSED in line]
    summary = f"{machine()}\n{len(missed)} of the {len(rows)} rows miss their goal."
    tables.PAGE.write_text(tables.with_section(page, "summary", summary), encoding="utf-8")
    print("", summary, "", *tables.HEADER, *missed, sep="\n")
    print(f"\nTook {(time.perf_counter() - start) / 60:.0f} minutes.")
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
