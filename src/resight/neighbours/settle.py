"""The second half of a search: exact lists from shortlists."""

import numpy as np

from resight.neighbours.lists import NOBODY
from resight.neighbours.pairs import AT_ONCE, dots
from resight.neighbours.shortlist import key_of
from resight.neighbours.threads import each, kernel, spans


def settle(
    left: np.ndarray,
    right: np.ndarray,
    sign: int,
    keys: np.ndarray,
    most: int | None,
    best: np.ndarray,
) -> None:
    """Score the `most` likely of each left row's `keys`, into its `best` keys of sign·score."""
    k = best.shape[1]
    each(lambda part: keys[part].sort(), spans(len(keys), 2**17 // keys.shape[1]))
    keys[:, : -most if most else 0] = NOBODY
    # Rows with the same lowest candidate have many in common, and find them still in the cache.
    order = np.argsort((~keys[:, -min(k, 32) :]).astype(np.uint32).min(axis=1), kind="stable")
    each(
        lambda part: _settle(left, right, np.float32(sign), keys, order[part], best),
        spans(len(left), 2**24 // ((k + 8) * left.shape[1])),
    )


@kernel
def _settle(
    left: np.ndarray,
    right: np.ndarray,
    sign: np.float32,
    keys: np.ndarray,
    rows: np.ndarray,
    best: np.ndarray,
) -> None:
    """Score each row's candidates from the highest bound down, until none could be listed."""
    others, k = np.empty(AT_ONCE, np.int32), best.shape[1]
    for row in rows:
        unscored, held = keys.shape[1], 0
        while held < k and best[row, held] != NOBODY:
            held += 1
        while unscored and keys[row, unscored - 1] > best[row, -1]:
            count = 0
            while count < AT_ONCE and unscored and keys[row, unscored - 1] > best[row, -1]:
                unscored -= 1
                others[count] = np.int32(~keys[row, unscored])
                count += 1
            scores = dots(left, right, np.int32(row), others, count)
            for n in range(count):
                key, place = key_of(sign * scores[n], others[n]), min(held, k - 1)
                if key > best[row, place]:
                    while place and best[row, place - 1] < key:
                        best[row, place] = best[row, place - 1]
                        place -= 1
                    best[row, place] = key
                    held += 1
