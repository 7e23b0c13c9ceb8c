"""How to screen: in float32, or in 8 bits where a sample of rows shows that to be quicker."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resight.neighbours import multiply
from resight.neighbours.codes import Codes, encode
from resight.neighbours.lists import Groups, Want
from resight.neighbours.screen import Screening, Side, Size
from resight.neighbours.threads import WORKERS, each, spans

SPARE = 2  # candidates beyond k, for scores that differ only by float32 rounding
FEW = 4  # queries for which reading the vectors takes longer than multiplying them
MANY = 192  # rows on each side, below which encoding the other side costs more than it saves
SMALL = 3e9  # multiply-adds below which planning does
FIRST = 1e11  # and below which importing and timing the libraries does
PROBES = 32  # rows searched beforehand to see how many candidates would survive
FLOORED = 2**27  # values; among more, the rows that a floor fails cost more than it saves
RESCORE = 8.0  # the cost of scoring one pair alone, in pairs of a float32 tile


@dataclass(frozen=True, eq=False)
class Operand:
    vectors: np.ndarray
    groups: Groups | None = None
    codes: Codes | None = None  # if they are stored


class Survivors(NamedTuple):
    """What the probes show of one want."""

    size: Size
    extra: float  # bounds a row, beyond k, that reach its k-th score
    allowed: float  # the share of pairs that the mask allows


def in_float32(left: Operand, right: Operand | None, wants: list[Want]) -> Screening:
    return Screening(
        Side(left.vectors, None, left.groups),
        Side(right.vectors, None, right.groups) if right else None,
        multiply.by_numpy,
        wants,
        [Size(want.k + SPARE) for want in wants],
    )


def in_8_bits(
    left: Operand, right: Operand | None, wants: list[Want], portable: bool = False
) -> Screening | None:
    base = right or left
    (count, size), others = left.vectors.shape, len(base.vectors)
    if right and right.codes and count <= FEW:
        sides = coded(left, right, right.codes.levels)
        return Screening(*sides, multiply.by_numba, wants, [Size(4 * w.k + 1024) for w in wants])
    pairs = count * others / (1 if right else 2)
    large = pairs * size >= (SMALL if multiply.loaded() else FIRST)
    if not large or size < 256 or min(count, others) < MANY:
        return None
    if not (fastest := multiply.fastest(portable)):
        return None
    sides = coded(left, right, fastest.levels)
    seen = _probe(*sides, fastest, wants)
    asking, sizes = np.array([count - want.start for want in wants]), [one.size for one in seen]
    saving = pairs * seen[0].allowed * (1 - fastest.cost)
    saving -= RESCORE * asking @ [one.extra for one in seen]
    slots = asking @ [size.keep for size in sizes]
    # Shortlists, at 12 bytes a slot, may take an eighth of the vectors' memory, or 128 MB.
    fits = 12 * slots <= max(2**27, base.vectors.nbytes / 8)
    return Screening(*sides, fastest.multiply, wants, sizes) if fits and saving > 0 else None


def coded(left: Operand, right: Operand | None, levels: int) -> tuple[Side, Side | None]:
    base = right or left
    codes = base.codes
    if not codes or codes.levels != levels:
        codes = encode(base.vectors, base.vectors[:: len(base.vectors) // 512 + 1].mean(0), levels)
    own = encode(left.vectors, codes.centre, levels) if right else codes
    return (
        Side(own.values, own.terms, left.groups),
        Side(codes.values, codes.terms, right.groups) if right else None,
    )


def _probe(
    left: Side, right: Side | None, fastest: multiply.Fastest, wants: list[Want]
) -> list[Survivors]:
    base, starts = right or left, sorted({want.start for want in wants})
    rows = np.concatenate([np.linspace(s, len(left.values) - 1, PROBES) for s in starts]).astype(
        int
    )
    assert left.terms is not None and base.terms is not None
    own, times = left.terms[rows], fastest.multiply(left.values[rows])
    scores = np.empty((len(rows), len(base.values)), np.float32)

    def estimate(part: slice) -> None:
        scale, shift = base.terms[part, :2].T  # type: ignore[index]
        block = np.array(times(base.values[part]).T, np.float32, order="C")
        scores[:, part] = block * scale * own[:, :1] + shift + own[:, 1:2]

    each(estimate, spans(len(base.values), min(len(base.values) // WORKERS + 1, 2**14)))
    margin = own[:, 2] * base.terms[:, 3].mean() + own[:, 3] * base.terms[:, 2].mean() + 4e-6
    allowed = np.ones(scores.shape, bool)
    if left.groups and base.groups:
        allowed = left.groups.allow(left.groups.of[rows, None], base.groups.of)
    if not right:
        allowed[np.arange(len(rows)), rows] = False

    def survivors(want: Want) -> Survivors:
        first = PROBES * starts.index(want.start)
        block = np.s_[first : first + PROBES, : want.stop]
        rising = np.sort(np.where(allowed[block], want.sign * scores[block], -np.inf))
        bar = rising[:, max(rising.shape[1] - want.k, 0)]
        need = np.count_nonzero(rising > (bar - margin[block[0]])[:, None], axis=1)
        # An overflowing row costs a search of its own, so lists are longer than any probe's.
        keep = int(max(need.max(), want.k) * 1.25) + 8
        # So does a row whose k-th is under the floor, so that is no higher than fills a list.
        filling = np.median(rising[:, max(rising.shape[1] - keep, 0)] + margin[block[0]])
        floored = base.values.size < FLOORED and np.isfinite(bar).all()
        low = 1.5 * bar.min() - 0.5 * np.median(bar) if floored else -np.inf
        extra = np.maximum(need - want.k, 0).mean()
        return Survivors(Size(keep, float(min(low, filling))), extra, allowed[block].mean())

    return each(survivors, wants)
