"""Each row's most promising candidates, gathered as tiles go by."""

from typing import NamedTuple

import numpy as np

from resight.neighbours.lists import NOBODY, Neighbours
from resight.neighbours.threads import each, kernel, row_spans

ROUNDING = 2e-6  # allowance for float32 arithmetic in an upper bound
LOWEST = np.finfo(np.float32).min
BYTE_PLACES = np.uint64(0x0001020304050607)  # times 256**n, its top byte is n


class Shortlist(NamedTuple):
    """Packed (upper bound, row) keys. Whatever was turned away was no higher than `floor`."""

    keys: np.ndarray
    used: np.ndarray
    floor: np.ndarray
    keep: int  # a full list is cut back to no fewer than this many


def new_shortlist(count: int, keep: int, floor: float | np.ndarray = -np.inf) -> Shortlist:
    keys = np.full((count, keep + max(keep // 2, 16)), NOBODY)
    return Shortlist(keys, np.zeros(count, np.int32), np.full(count, floor, np.float32), keep)


def best_of(block: np.ndarray, k: int) -> Neighbours:
    """The `k` best columns of each row of a block of scores."""
    columns = np.broadcast_to(np.arange(block.shape[1], dtype=np.int32), block.shape)

    def best(rows: slice) -> Neighbours:
        part = block[rows]
        into = new_shortlist(len(part), k)
        offer(into, np.arange(len(part), dtype=np.int32), columns[rows], part)
        return Neighbours.from_keys(into.keys, k)

    return Neighbours.stack(each(best, row_spans(*block.shape) or [slice(0)]))


@kernel
def scan(
    product: np.ndarray,
    sign: np.float32,
    a: np.ndarray,
    b: np.ndarray,
    a_terms: np.ndarray,
    b_terms: np.ndarray,
    a_asks: bool,
    b_asks: bool,
    a_may: np.ndarray,
    b_may: np.ndarray,
    start: int,
    keys: np.ndarray,
    used: np.ndarray,
    floors: np.ndarray,
    keep: int,
) -> None:
    """Offer a tile's upper bounds of sign·score to the lists of its rows `a` and columns `b`.

    The terms are those of `Codes`, transposed. The masks are empty if every pair is allowed. The
    last four arguments are a `Shortlist`, whose first list is row `start`'s.
    """
    width = len(b)
    upper, b_floor = np.empty(width, np.float32), np.full(width, np.inf, np.float32)
    hits = np.zeros(-(-width // 8) * 8, np.uint8)
    words = hits.view(np.uint64)
    for j in range(width * b_asks):
        b_floor[j] = floors[b[j] - start]
    scales, shifts, errors, sizes = b_terms[0], b_terms[1], b_terms[2], b_terms[3]
    for i in range(len(a)):
        own = a[i] - start
        scale, error, size = sign * a_terms[0, i], a_terms[2, i], a_terms[3, i]
        shift = sign * a_terms[1, i] + np.float32(ROUNDING)
        floor = floors[own] if a_asks else np.float32(np.inf)
        for j in range(width):
            bound = np.float32(product[i, j]) * scale * scales[j] + shift + sign * shifts[j]
            upper[j] = bound + error * sizes[j] + size * errors[j]
        for j in range(width):
            hits[j] = (upper[j] >= floor) | (upper[j] >= b_floor[j])
        for word in range(len(words)):
            left = words[word]
            while left:
                lowest = left & (~left + np.uint64(1))
                left ^= lowest
                j = 8 * word + int(np.int64((lowest * BYTE_PLACES) >> np.uint64(56)))
                if upper[j] >= floor and (not a_may.size or a_may[i, j]):
                    keys[own, used[own]] = key_of(upper[j], b[j])
                    used[own] += 1
                    if used[own] == keys.shape[1]:
                        floor = _cut(keys, used, floors, keep, own)
                if upper[j] >= b_floor[j] and (not b_may.size or b_may[i, j]):
                    other = b[j] - start
                    keys[other, used[other]] = key_of(upper[j], a[i])
                    used[other] += 1
                    if used[other] == keys.shape[1]:
                        b_floor[j] = _cut(keys, used, floors, keep, other)


@kernel
def offer(into: Shortlist, rows: np.ndarray, others: np.ndarray, upper: np.ndarray) -> None:
    """Offer candidates that were chosen elsewhere: others[i] with bounds upper[i] for rows[i]."""
    keys, count, floor, keep = into
    for i, row in enumerate(rows):
        least = max(floor[row], LOWEST)
        for j in range(others.shape[1]):
            if upper[i, j] >= least:
                keys[row, count[row]] = key_of(upper[i, j], others[i, j])
                count[row] += 1
                if count[row] == keys.shape[1]:
                    least = _cut(keys, count, floor, keep, row)


@kernel
def key_of(score: float, row: int) -> int:
    """`lists.pack` for one value."""
    bits = np.int64(np.float32(score if score else 0).view(np.int32))
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (~np.int64(row) & 0xFFFFFFFF)  # type: ignore[return-value]


@kernel
def _cut(keys: np.ndarray, count: np.ndarray, floor: np.ndarray, keep: int, row: int) -> float:
    """Drop a full list's worst entries and return its new floor.

    The cut is found by bisection, since counting vectorises and partitioning does not.
    """
    size = keys.shape[1]
    low = high = keys[row, 0]
    for j in range(size):
        low, high = min(low, keys[row, j]), max(high, keys[row, j])
    while high > low + 1:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        above = 0
        for j in range(size):
            above += keys[row, j] > middle
        if above < keep:
            high = middle
        else:
            low = middle
            if above <= keep + (size - keep) // 4:
                break
    kept = 0
    for j in range(size):
        key = keys[row, j]
        keys[row, kept] = key
        kept += key > low
    for j in range(kept, size):
        keys[row, j] = NOBODY
    count[row] = kept
    bits = low >> 32
    floor[row] = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)
    return floor[row]
