"""Counter-based random numbers: each is a pure function of a key, so no thread order can change it.

The mixing function is the finaliser of SplitMix64 (Steele, Lea and Flood 2014).
"""

import numpy as np

from .jit import helper, kernel, multiply_high

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@helper
def draw(key: int, counter: int) -> int:
    """The `counter`-th 64 random bits of a key, as a signed integer that can serve as a key itself."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@helper
def below(bits: int, limit: int) -> int:
    """Map 64 random bits to `range(limit)`."""
    return np.int64(multiply_high(np.uint64(bits), np.uint64(limit)))  # type: ignore[return-value]


@helper
def fraction(bits: int) -> float:
    """Map 64 random bits to a float of at least 0 and below 1."""
    return np.int64(np.uint64(bits) >> np.uint64(11)) * 2.0**-53


@kernel
def fractions_kernel(key: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = fraction(draw(key, i))


@kernel
def permutation_kernel(key: int, order: np.ndarray) -> None:
    """Fill `order` with a uniform permutation (inside-out Fisher-Yates)."""
    for i in range(len(order)):
        j = below(draw(key, i), i + 1)
        order[i] = order[j]
        order[j] = i
