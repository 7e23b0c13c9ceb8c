"""How to screen: in float32 or in 8 bits, and on all the axes or the leading ones.

Costs are counted in pairs of a float32 tile.
"""

from functools import partial

import numpy as np

from resight.neighbours import axes, multiply
from resight.neighbours.codes import Codes, encode
from resight.neighbours.lists import Groups, Operand, Want
from resight.neighbours.probes import probe
from resight.neighbours.screen import Screening, Side, Size
from resight.neighbours.threads import single_threaded_blas

SPARE = 8  # candidates beyond k, for scores that differ only by float32 rounding
FEW = 4  # queries for which reading the vectors takes longer than multiplying them
MANY = 192  # rows on each side, below which encoding the other side costs more than it saves
SMALL = 3e9  # multiply-adds below which planning does
FIRST = 3e10  # and below which importing and timing the libraries does
RESCORE = 6.0  # the cost of scoring one pair alone
ALIKE = 2e-4  # the variance below which scores differ by little more than float32's rounding
ROOM = 2**27  # bytes that shortlists may always take
ROUNDS = (1, 2, 3, 4, 6, 8, 12, 16)
PLAIN = multiply.Fastest(multiply.by_numpy, levels=0, cost=1.0)


def in_float32(left: Operand, right: Operand | None, wants: list[Want]) -> Screening:
    return Screening(
        Side(left.vectors, None, left.groups),
        Side(right.vectors, None, right.groups) if right else None,
        multiply.by_numpy,
        wants,
        [Size(want.k + SPARE) for want in wants],
    )


@single_threaded_blas()  # its own threads would spin for a while after each small product
def quicker(
    left: Operand, right: Operand | None, wants: list[Want], portable: bool = False
) -> Screening | None:
    """A way to screen that a sample of rows shows to be quicker than `in_float32`, if any is."""
    base = right or left
    (count, size), others = left.vectors.shape, len(base.vectors)
    if right and right.codes and count <= FEW:
        return _from_stored(left, right.codes, right.groups, wants)
    pairs = count * others / (1 if right else 2)
    if pairs * size < SMALL or size < 256 or min(count, others) < MANY:
        return None
    way = ((multiply.loaded() or pairs * size >= FIRST) and multiply.fastest(portable)) or PLAIN
    drawn = np.random.default_rng(0).choice(others, min(others, axes.SAMPLE), replace=False)
    sample = base.vectors[drawn[: max(axes.WIDTHS)]]
    sample -= (centre := sample.mean(axis=0))
    if not (options := _options(sample, way, pairs, others + (count if right else 0))):
        return None
    probes = probe(left, right, wants)
    pairs *= np.isfinite(probes[0].scores).mean()
    multiplying = {w: pairs * way.cost * w / size for w in options}
    costs = {
        w: setup + multiplying[w] + RESCORE * sum(p.extra(margin) for p in probes)
        for w, (setup, margin) in options.items()
    }
    # The cheapest; and, should its true margins disappoint, all the axes.
    for width in sorted({min(costs, key=costs.__getitem__), size} & costs.keys()):
        rival = pairs if width == size else min(pairs, costs.get(size, pairs))
        if costs[width] >= rival:
            continue
        leading = axes.leading(base.vectors[drawn] - centre, width) if width < size else None
        ours, theirs = coded(left, right, centre, leading, way.levels)
        actual = [p.margins(ours, theirs or ours) for p in probes]
        extra = sum(p.extra(m) for p, m in zip(probes, actual, strict=True))
        for rounds in ROUNDS:
            # A later round may outdo what an earlier one scored.
            if multiplying[width] + RESCORE * extra * min(rounds, 2) >= rival:
                break
            sizes = [p.size(m, rounds) for p, m in zip(probes, actual, strict=True)]
            slots = sum(p.asking * one.keep for p, one in zip(probes, sizes, strict=True))
            # Shortlists, at 12 bytes a slot, may take a sixth of the vectors' memory.
            if 12 * slots <= max(ROOM, base.vectors.nbytes / 6):
                return Screening(ours, theirs, way.multiply, wants, sizes, rounds)
    return None


def _from_stored(
    left: Operand, codes: Codes, groups: Groups | None, wants: list[Want]
) -> Screening:
    own = encode(left.vectors, codes.centre, codes.levels)
    return Screening(
        Side(own.values, own.terms, left.groups),
        Side(codes.values, codes.terms, groups),
        partial(multiply.by_numba, levels=codes.levels),
        wants,
        [Size(4 * want.k + 1024) for want in wants],
    )


def _options(
    sample: np.ndarray, way: multiply.Fastest, pairs: float, rows: int
) -> dict[int, tuple[float, float]]:
    """The widths worth a thought: the cost of projecting to each, and its bounds' likely margin."""
    size, variance = sample.shape[1], np.vecdot(sample, sample).mean()
    if variance < ALIKE:
        return {}
    setup = {w: w * (rows + 2 * axes.SAMPLE + 8 * w) for w in axes.WIDTHS}
    widths = [
        w
        for w in axes.WIDTHS
        if w <= min(size / 2, len(sample)) and setup[w] < pairs * way.cost * (1 - w / size)
    ]
    if widths and axes.left_out(sample[:128])[-1] > variance / 2:  # a quick sign of white noise
        widths = []
    lost = axes.left_out(sample[: max(widths)]) if widths else np.empty(0)
    # Rounding moves each of two vectors by about its length over `levels`.
    rounding = 2.2 * variance / way.levels if way.levels else 0
    # A bound that is a third of the variance too high lets most pairs through.
    options = {w: (setup[w], lost[w - 1] + rounding) for w in widths if lost[w - 1] < variance / 3}
    return options | ({size: (0, rounding)} if way.levels else {})


def coded(
    left: Operand,
    right: Operand | None,
    centre: np.ndarray,
    leading: np.ndarray | None,
    levels: int,
) -> tuple[Side, Side | None]:
    def side(own: Operand) -> Side:
        if leading is not None:
            return Side(*axes.project(own.vectors, centre, leading, levels), own.groups)
        codes = encode(own.vectors, centre, levels)
        return Side(codes.values, codes.terms, own.groups)

    return side(left), side(right) if right else None
