"""Similarities of chosen pairs. Every score in a neighbour list comes from one kernel."""

import numpy as np

from resight.neighbours.threads import each, kernel, spans

AT_ONCE = 4  # rows that `dots` reads side by side, which is half again as quick as one at a time


def pair_scores(left: np.ndarray, right: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """left[a[n]] · right[b[n]] for every n. It is quickest if equal values of `a` are together."""
    a, b = np.ascontiguousarray(a, np.int32), np.ascontiguousarray(b, np.int32)
    scores = np.empty(len(a), np.float32)
    each(
        lambda part: _runs(left, right, a[part], b[part], scores[part]),
        spans(len(a), 2**24 // right.shape[1]),
    )
    return scores


@kernel
def _runs(
    left: np.ndarray, right: np.ndarray, a: np.ndarray, b: np.ndarray, scores: np.ndarray
) -> None:
    start = 0
    while start < len(a):
        stop = start + 1
        while stop < min(start + AT_ONCE, len(a)) and a[stop] == a[start]:
            stop += 1
        found = dots(left, right, a[start], b[start:], stop - start)
        for n in range(start, stop):
            scores[n] = found[n - start]
        start = stop


@kernel
def dots(
    left: np.ndarray, right: np.ndarray, row: int, others: np.ndarray, count: int
) -> tuple[np.float32, ...]:
    """left[row] · right[other] for the first `count` others, which is from 1 to AT_ONCE."""
    i, j, k, m = others[0], others[min(1, count - 1)], others[min(2, count - 1)], others[count - 1]
    p = q = r = s = np.float32(0)
    for d in range(left.shape[1]):
        value = left[row, d]
        p += value * right[i, d]
        q += value * right[j, d]
        r += value * right[k, d]
        s += value * right[m, d]
    return p, q, r, s
