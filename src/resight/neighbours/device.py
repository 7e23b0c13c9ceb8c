"""Screening on a PyTorch device. Only the tile product and its top-k happen there."""

from dataclasses import dataclass
from itertools import compress
from threading import Lock
from typing import Any

import numpy as np

from resight.errors import ResightError, require
from resight.neighbours.screen import Offer, Screening, Tile
from resight.neighbours.shortlist import ROUNDING, Shortlist, offer

TILE = 16_384  # a product of 1 GB
_precision = Lock()  # PyTorch's setting belongs to the whole process


@dataclass
class Torch:
    name: str
    takes_codes: bool = False

    def __post_init__(self) -> None:
        require("deep", f"Device {self.name!r}", "torch")
        import torch

        try:
            torch.zeros(1, device=self.name)
        except (RuntimeError, AssertionError):
            raise ResightError(
                f"PyTorch finds no device {self.name!r}. Use 'cuda' where there is an NVIDIA GPU, "
                "or leave the device out."
            ) from None

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._multiply(self._send(left), self._send(right)).cpu().numpy()

    def screen(self, job: Screening) -> list[Shortlist]:
        shortlists = job.empty()

        def best(product: Any, wish: Offer, own: Tile, other: Tile) -> None:
            barred = ~self._send(wish.mask) if wish.mask.size else None
            for want, shortlist in compress(zip(job.wants, shortlists, strict=True), wish.wanted):
                signed = want.sign * product
                if barred is not None:
                    signed.masked_fill_(barred, -np.inf)
                scores, places = self._top(signed, min(shortlist.keep, len(other.rows)), other.rows)
                upper = scores.cpu().numpy() + np.float32(ROUNDING)
                offer(shortlist, own.rows - want.start, other.rows[places.cpu().numpy()], upper)

        for b, partners in job.strips(TILE):
            right = None
            for a, forth, back in partners():
                right = self._send(b.values()) if right is None else right
                product = self._multiply(right if a is b else self._send(a.values()), right)
                best(product, forth, a, b)
                best(product.T, back, b, a)
        return shortlists

    def _top(self, signed: Any, k: int, names: np.ndarray) -> tuple[Any, Any]:
        """`topk`, with ties going to the columns of the lowest names."""
        scores, places = signed.topk(k, sorted=False)
        least = scores.amin(dim=1)
        tied = ((signed >= least[:, None]).count_nonzero(dim=1) > k) & (least > -np.inf)
        by_name = self._send(np.argsort(names))
        for rows in tied.nonzero()[:, 0].split(1024):
            ordered, order = signed[rows][:, by_name].sort(descending=True, stable=True)
            scores[rows], places[rows] = ordered[:, :k], by_name[order[:, :k]]
        return scores, places

    def _send(self, values: np.ndarray) -> Any:
        import torch

        return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(self.name)

    def _multiply(self, left: Any, right: Any) -> Any:
        """In full float32, whatever the calling program has chosen for its own products."""
        import torch

        backend: Any = torch.backends.cuda.matmul
        with _precision, torch.autocast(left.device.type, enabled=False):
            before, backend.fp32_precision = backend.fp32_precision, "ieee"
            try:
                return left @ right.T
            finally:
                backend.fp32_precision = before
