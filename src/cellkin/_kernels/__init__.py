"""Cython kernels. Those that use vectors are imported from the chosen instruction set's folder."""

import os
from pathlib import Path

from cellkin._kernels.cpu import instruction_sets

AVAILABLE = instruction_sets()
if not AVAILABLE:
    raise ImportError(
        "cellkin was built for instruction sets that this processor lacks. "
        "Install it again with CELLKIN_BUILD_SIMD unset."
    )
INSTRUCTION_SET = os.environ.get("CELLKIN_SIMD", "").lower() or AVAILABLE[-1]
if INSTRUCTION_SET not in AVAILABLE:
    raise ValueError(
        f"CELLKIN_SIMD={INSTRUCTION_SET} was not built, or cannot run on this processor. "
        f"Unset it, or choose from: {', '.join(AVAILABLE)}."
    )
__path__.append(str(Path(__file__).with_name(INSTRUCTION_SET)))
