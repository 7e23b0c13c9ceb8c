"""Spreading work over a Ray cluster. Workers run the same functions as one machine does."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from resight.errors import ResightError, require
from resight.neighbours.lists import unpack
from resight.neighbours.screen import Screening
from resight.neighbours.shortlist import Shortlist, offer

SMALL = 2e10  # multiply-adds; a smaller search is over before it could be sent


class Cluster:
    """Give it as `device=` to `rank`, or its `map` as `mapper=` to `Gallery.add`.

    Ray runs a task again if its worker dies. Tasks only compute, so that changes no result.
    """

    takes_codes = True

    def __init__(self, address: str = "auto") -> None:
        require("ray", "A cluster", "ray")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        self._ray = ray
        try:
            if address != "auto":  # Ray itself would go on trying for many minutes
                where = urlsplit(address if "://" in address else f"//{address}")
                socket.create_connection((where.hostname, where.port or 0), timeout=5).close()
            if not ray.is_initialized():
                one_core = {"env_vars": {"NUMBA_NUM_THREADS": "1"}}  # Ray runs a task a core
                ray.init(
                    address, runtime_env=one_core, logging_level=logging.ERROR, log_to_driver=False
                )
        except (OSError, RuntimeError, ValueError):
            raise ResightError(
                f"No Ray cluster answers at {address!r}. Give HOST:PORT of one, or 'auto'."
            ) from None
        self.cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._task = ray.remote(max_retries=5)(_call)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Results in order, with a few tasks a core under way at a time."""
        shared, running = self._ray.put(function), deque[Any]()
        for item in items:
            running.append(self._task.remote(shared, item))
            if len(running) > 2 * self.cores:
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def screen(self, job: Screening) -> list[Shortlist]:
        if job.left.values.size * len((job.right or job.left).values) < SMALL:
            return job.run()
        merged, tasks = job.empty(), 2 * self.cores
        for part in self.map(job.run, (slice(n, None, tasks) for n in range(tasks))):
            for ours, theirs in zip(merged, part, strict=True):
                offer(ours, np.arange(len(ours.keys), dtype=np.int32), *unpack(theirs.keys))
                np.maximum(ours.floor, theirs.floor, out=ours.floor)
        return merged

    def _result(self, task: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(task)
        except errors.RayTaskError as error:
            raise error.cause from None
        except errors.RayError as error:
            raise ResightError(
                f"The cluster lost a task ({type(error).__name__}). See `ray status`, then run "
                "this again: what was stored is kept."
            ) from None


def _call(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)
