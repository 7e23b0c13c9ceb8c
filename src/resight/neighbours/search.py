"""An exact search: choose the precision, screen, then score the survivors in float32.

Screening gives every pair an upper bound. A row is settled once its k-th exact score is above
every bound that was turned away; the few that are not are searched again in float32.
"""

from typing import Protocol, runtime_checkable

import numpy as np

from resight.neighbours import plan
from resight.neighbours.lists import Neighbours, Want
from resight.neighbours.plan import Operand
from resight.neighbours.screen import Screening
from resight.neighbours.settle import settle
from resight.neighbours.shortlist import Shortlist


@runtime_checkable
class Device(Protocol):
    """Somewhere else to screen: a GPU, or a cluster."""

    takes_codes: bool

    def screen(self, job: Screening) -> list[Shortlist]: ...


def search(
    left: Operand, right: Operand | None, wants: list[Want], device: Device | None = None
) -> list[Neighbours]:
    """The lists that the left rows want of the right ones or, with none, of each other."""
    base = right or left
    if not (len(left.vectors) and len(base.vectors)):
        return [Neighbours.empty(len(left.vectors[want.start :]), want.k) for want in wants]
    coded = plan.in_8_bits(left, right, wants) if not device or device.takes_codes else None
    found, unsure = _run(coded or plan.in_float32(left, right, wants), left, base, device)
    if coded and len(unsure):
        _repeat(left, right, wants, found, unsure)
    return found


def _run(
    job: Screening, left: Operand, base: Operand, device: Device | None = None
) -> tuple[list[Neighbours], np.ndarray]:
    """The lists, and the rows for which any of them is not proved complete."""
    shortlists = device.screen(job) if device else job.run()
    found, unsure = [], np.zeros(len(left.vectors), bool)
    for (k, sign, start, _), shortlist in zip(job.wants, shortlists, strict=True):
        found.append(settle(left.vectors[start:], base.vectors, sign, k, shortlist))
        floor = shortlist.floor
        unsure[start:] |= (floor > -np.inf) & (floor >= found[-1].scores[:, -1])
    return found, np.flatnonzero(unsure)


def _repeat(
    left: Operand,
    right: Operand | None,
    wants: list[Want],
    found: list[Neighbours],
    rows: np.ndarray,
) -> None:
    """Search some rows again in float32. Among each other, each may find itself, and is dropped."""
    again = Operand(left.vectors[rows], left.groups and left.groups.take(rows))
    longer = [want._replace(k=want.k + 1, start=0) for want in wants]
    redone = _run(plan.in_float32(again, right or left, longer), again, right or left)[0]
    for want, old, new in zip(wants, found, redone, strict=True):
        if not right:
            new.scores[new.indices == rows[:, None]] = -np.inf
        asking = rows >= want.start
        old.put(rows[asking] - want.start, new.take(asking).sorted().first(want.k))
