"""An exact search: choose the precision, screen, then score the survivors in float32.

Screening gives every pair an upper bound. A row is settled once its k-th exact score is above
every bound that was turned away; those that are not are searched again, in the end in float32.
"""

from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from resight.neighbours import plan
from resight.neighbours.lists import NOBODY, Neighbours, Operand, Want, unpack
from resight.neighbours.screen import Screening, Size
from resight.neighbours.settle import settle
from resight.neighbours.shortlist import Shortlist


@runtime_checkable
class Device(Protocol):
    """Somewhere else to screen: a GPU, or a cluster."""

    takes_codes: bool

    def screen(self, job: Screening) -> list[Shortlist]: ...


def search(
    left: Operand,
    right: Operand | None,
    wants: list[Want],
    device: Device | None = None,
    may_code: bool = True,
) -> list[Neighbours]:
    """The lists that the left rows want of the right ones or, with none, of each other."""
    if not (len(left.vectors) and len((right or left).vectors)):
        return [Neighbours.empty(len(left.vectors[want.start :]), want.k) for want in wants]
    found, rows = _attempt(left, right, wants, device, may_code)
    if not len(rows):
        return found
    # Among each other, these rows may now find themselves, so their lists are one longer.
    again = Operand(left.vectors[rows], left.groups and left.groups.take(rows))
    longer = [want._replace(k=want.k + 1, start=0) for want in wants]
    redone = search(again, right or left, longer, device, 4 * len(rows) < len(left.vectors))
    for want, old, new in zip(wants, found, redone, strict=True):
        if not right:
            new.scores[new.indices == rows[:, None]] = -np.inf
        asking = rows >= want.start
        old.put(rows[asking] - want.start, new.take(asking).sorted().first(want.k))
    return found


def _attempt(
    left: Operand, right: Operand | None, wants: list[Want], device: Device | None, may_code: bool
) -> tuple[list[Neighbours], np.ndarray]:
    """The lists, and the rows for which any of them is not proved complete."""
    may_code &= not device or device.takes_codes
    coded = plan.quicker(left, right, wants, portable=bool(device)) if may_code else None
    job = coded or plan.in_float32(left, right, wants)
    best = [np.full((len(left.vectors) - want.start, want.k), NOBODY) for want in wants]
    turned_away = [np.full(len(keys), -np.inf, np.float32) for keys in best]  # the highest bound
    for number in range(job.rounds):
        sizes = [
            Size(size.keep, np.maximum(size.floor, np.nextafter(unpack(keys[:, -1])[1], -np.inf)))
            for size, keys in zip(job.sizes, best, strict=True)
        ]
        part = replace(job, round=number, sizes=sizes)
        shortlists = device.screen(part) if device else part.run()
        for (_, sign, start, _), keys, highest in zip(wants, best, turned_away, strict=True):
            shortlist = shortlists.pop(0)
            # In float32, only rounding could put a pair first that is not among the kept, and which
            # others a list holds depends on how the threads ran.
            most = None if coded else shortlist.keep
            settle(left.vectors[start:], (right or left).vectors, sign, shortlist.keys, most, keys)
            np.maximum(highest, shortlist.floor, out=highest)
            del shortlist
    found, unsure = [Neighbours(*unpack(keys)) for keys in best], np.zeros(len(left.vectors), bool)
    for want, lists, highest in zip(wants, found, turned_away, strict=True):
        unsure[want.start :] |= (highest > -np.inf) & (highest >= lists.scores[:, -1])
    return found, np.flatnonzero(unsure & bool(coded))
