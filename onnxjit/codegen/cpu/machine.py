"""The processor, as numba reports it, so NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose another."""

from __future__ import annotations

import llvmlite.binding as llvm
from numba.core import codegen, config

TRIPLE: str = llvm.get_process_triple()
NAME: str = llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)

X86 = TRIPLE.startswith("x86_64")
ARM = TRIPLE.startswith(("aarch64", "arm64"))
AVX512 = {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"}.issubset(FEATURES.split(","))
BYTE_PERMUTES = AVX512 and "+avx512vbmi" in FEATURES.split(",")
AVX2 = "+avx2" in FEATURES.split(",")
ZEN = NAME.startswith("znver")

VECTOR_BYTES = 64 if AVX512 else 32 if AVX2 else 16
REGISTERS = 32 if AVX512 or ARM else 16
LANES = VECTOR_BYTES // 4  # of float32

# What memory delivers to a core in the time of one vector's multiply-add, fitted on convolutions.
BYTES_PER_STEP = 4 if ZEN else 2
