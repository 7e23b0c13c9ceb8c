"""Vectors in 8 bits, with what is needed to bound the error of their products.

A vector is x = centre + R(scale·q + e), with q whole numbers and R a fixed rotation. For two of
them, by Cauchy-Schwarz,

    |x·y - (scale_x scale_y q_x·q_y + shift_x + shift_y)| ≤ |e_x| size_y + size_x |e_y|

where shift = centre·(x - centre/2) and size = |x - centre| + |e|/2. Taking the centre out keeps the
bound tight for features that are all alike. The rotation keeps it tight for a network's, in which a
few large values would otherwise set the scale.
"""

from dataclasses import dataclass

import numpy as np

from resight.neighbours.threads import each, kernel, row_spans

# Each two neighbouring values of q lie within a circle of radius `levels`, and are stored plus
# `levels`. Without VNNI, x86 adds their two products in 16 bits, where (1 + √2)·115² just fits.
FULL, NARROW = 127, 115
TURNS = 4  # each spreads a value over four


@dataclass(frozen=True, eq=False)
class Codes:
    centre: np.ndarray
    levels: int
    values: np.ndarray  # N x d, uint8, with d rounded up to a multiple of 4
    terms: np.ndarray  # N x 4: scale, shift, |e|, size


def encode(vectors: np.ndarray, centre: np.ndarray, levels: int = FULL) -> Codes:
    width = -(-vectors.shape[1] // 4) * 4
    values, terms = np.empty((len(vectors), width), np.uint8), np.empty((len(vectors), 4), "f")
    # Without these signs, the rotation would gather a run of equal values into one.
    signs = np.where(np.arange(width) ** 2 * 0.6180339887 % 1 < 0.5, 1, -1).astype(np.float32)
    each(
        lambda rows: _encode(vectors[rows], centre, signs, levels, values[rows], terms[rows]),
        row_spans(*vectors.shape),
    )
    return Codes(centre, levels, values, terms)


@kernel
def _encode(
    vectors: np.ndarray,
    centre: np.ndarray,
    signs: np.ndarray,
    levels: int,
    values: np.ndarray,
    terms: np.ndarray,
) -> None:
    rest, spare = np.empty(len(signs), np.float32), np.empty(len(signs), np.float32)
    for i in range(len(vectors)):
        shift, square, error = np.float32(0), np.float32(0), np.float32(0)
        for d in range(len(centre)):
            value = vectors[i, d] - centre[d]
            shift += centre[d] * (value + np.float32(0.5) * centre[d])
            square += value * value
            rest[d] = value * signs[d]
        rest[len(centre) :] = 0
        for _ in range(TURNS // 2):
            _turn(rest, spare)
            _turn(spare, rest)
        peak = np.int32(0)
        for d in range(len(rest) // 2):  # as integers, because a float maximum does not vectorise
            peak = max(peak, np.float32(rest[2 * d] ** 2 + rest[2 * d + 1] ** 2).view(np.int32))
        scale = np.float32(np.sqrt(np.int32(peak).view(np.float32)) / levels + 1e-18)
        inverse, zero = np.float32(1) / scale, np.float32(levels)
        for d in range(len(rest)):
            q = np.rint(rest[d] * inverse)
            values[i, d] = np.int32(q + zero)
            error += (rest[d] - scale * q) ** 2
        size = np.sqrt(square)
        error = np.sqrt(error) + np.float32(1e-6) * size  # with the rotation's own rounding
        terms[i, 0], terms[i, 1], terms[i, 2], terms[i, 3] = scale, shift, error, size + error / 2


@kernel
def _turn(given: np.ndarray, out: np.ndarray) -> None:
    """One pass of a Walsh-Hadamard transform, which keeps lengths and angles."""
    n, half = len(given) // 4, np.float32(0.5)
    a, b, c, d = given[:n], given[n:], given[2 * n :], given[3 * n :]
    for j in range(n):
        p, q, r, s = a[j] + b[j], a[j] - b[j], c[j] + d[j], c[j] - d[j]
        out[4 * j], out[4 * j + 1] = half * (p + r), half * (q + s)
        out[4 * j + 2], out[4 * j + 3] = half * (p - r), half * (q - s)
