"""Describes a processor from its names in LLVM. Every constant that depends on one is here."""

from __future__ import annotations

from onnxjit.executable.target import Target

_AVX512 = {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"}


def describe(triple: str, cpu: str, features: str) -> Target:
    has = set(features.split(","))
    is_x86, is_arm = triple.startswith("x86_64"), triple.startswith(("aarch64", "arm64"))
    has_avx2, has_avx512, is_zen = "+avx2" in has, has >= _AVX512, cpu.startswith("znver")
    return Target(
        triple,
        cpu,
        features,
        vector_bytes=64 if has_avx512 else 32 if has_avx2 else 16,
        registers=32 if has_avx512 or is_arm else 16,
        has_avx2=has_avx2,
        has_avx512=has_avx512,
        has_byte_permutes=has_avx512 and "+avx512vbmi" in has,
        spin_instruction="pause" if is_x86 else "isb" if is_arm else "",
        bytes_per_step=4 if is_zen else 2,  # fitted on convolutions
        # A chunk shares the first-level cache with a tile's rows. Zen's second level keeps up with
        # the widest tiles, so there a longer chunk saves putting sums down and picking them up.
        chunk_bytes=(96 if is_zen and has_avx512 else 24) << 10,
        # The dense microkernel is as fast at about 49 on Zen, and at 32 on Ice Lake.
        max_nonzero=43 if is_zen else 26,
    )
