"""Abort on an error in a kernel that cannot raise, which Python would only print.

Being on PYTHONPATH, this also holds in the processes that the tests start.
"""

import os
import sys
from typing import Any


def abort_in_kernels(unraisable: Any) -> None:
    sys.__unraisablehook__(unraisable)
    if isinstance(unraisable.object, str) and unraisable.object.startswith("cellkin._kernels."):
        os.abort()


sys.unraisablehook = abort_in_kernels
