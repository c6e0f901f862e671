"""The instruction sets that kernels are generated for, and which of them this CPU has."""

from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    features: tuple[str, ...]
    """LLVM's names for what the CPU must have."""
    vector_bytes: int
    tile_rows: int
    """A tile is this many rows of two vectors: enough sums to hide latency, and few enough for registers."""
    pair_product: str | None
    """The intrinsic that multiplies 16-bit lanes and adds neighbours, at twice the float32 rate."""
    tuning: tuple[str, ...] = ()
    spare_adders: bool = False
    """Whether it can add two integer vectors while it multiplies two others."""


AVX2 = Target("avx2", "x86_64", ("avx2", "fma", "f16c", "popcnt"), 32, 4, "llvm.x86.avx2.pmadd.wd")
AVX512 = Target(
    "avx512",
    "x86_64",
    (*AVX2.features, "avx512f", "avx512bw", "avx512dq", "avx512vl"),
    64,
    8,
    "llvm.x86.avx512.pmaddw.d.512",
)
# Told that it is fast, LLVM fuses the pair product with the addition after it. The fused intrinsic is not
# named, because its signature differs between LLVM versions.
AVX512_VNNI = replace(AVX512, name="avx512-vnni", features=(*AVX512.features, "avx512vnni"), tuning=("fast-dpwssd",))
# No other CPU has both of these features. Intel's adders and multipliers share two ports.
ZEN5 = replace(
    AVX512_VNNI, name="avx512-zen5", features=(*AVX512_VNNI.features, "sse4a", "avx512vp2intersect"), spare_adders=True
)
# A vector is two registers here, so a tile fills half of the 32.
NEON = Target("neon", "aarch64", ("neon",), 32, 4, None)


@cache
def host_targets() -> tuple[Target, ...]:
    """The targets that this process can run, best first. There are none where it may not compile code."""
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
        architecture = llvm.get_process_triple().split("-")[0]
        if architecture in ("aarch64", "arm64"):
            return (NEON,)  # every such CPU has it, and some systems do not list features
        features = llvm.get_host_cpu_features()
    except (ImportError, OSError, RuntimeError):
        return ()
    return tuple(
        target
        for target in (ZEN5, AVX512_VNNI, AVX512, AVX2)
        if target.architecture == architecture and all(features.get(name) for name in target.features)
    )


def best_target() -> Target | None:
    return next(iter(host_targets()), None)
