"""The libraries that can multiply tiles of 8-bit codes, and the choice among them."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from resight.neighbours.codes import FULL, NARROW
from resight.neighbours.onnx_node import Node
from resight.neighbours.threads import WORKERS, each, kernel

# Given one tile, which it may prepare once, a function from other tiles to other @ tile.T.
Multiply = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]


class Fastest(NamedTuple):
    multiply: Multiply
    levels: int
    cost: float  # its time as a share of float32's


def by_numpy(tile: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For float32 tiles."""
    return lambda other: other @ tile.T


def by_numba(tile: np.ndarray, levels: int = FULL) -> Callable[[np.ndarray], np.ndarray]:
    """For a few rows against stored codes, where memory and not arithmetic is the limit."""
    return lambda other: _few(_signed(other, levels), tile, levels)


def by_onnxruntime(tile: np.ndarray, levels: int = FULL) -> Callable[[np.ndarray], np.ndarray]:
    """The tile is a constant of its own graph, so it is laid out for the multiply only once."""
    right, zero = _transpose()(_signed(tile, levels)), np.array(levels, np.uint8)
    return Node("MatMulInteger", "uint8", "int32", right=right, zero=zero)


def by_torch(tile: np.ndarray, levels: int = FULL) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    torch.get_num_threads()  # PyTorch sets a new thread's OpenMP count on first use
    right = torch.from_numpy(_signed(tile, levels)).T

    def product(other: np.ndarray) -> np.ndarray:
        with _openmp().limit(limits=1):
            return torch._int_mm(torch.from_numpy(_signed(other, levels)), right).numpy()

    return product


def fastest(portable: bool = False) -> Fastest | None:
    """The quickest installed library that multiplies codes correctly, measured once.

    A `portable` one is also correct on every other processor, as a cluster needs.
    """
    libraries = (by_onnxruntime,) * bool(find_spec("onnxruntime"))
    if portable:
        return _measure(libraries, (NARROW,))
    # Importing PyTorch costs more than it saves, and below AVX-512 it has only a plain loop.
    torch = sys.modules.get("torch")
    with_torch = torch is not None and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _measure((by_torch,) * with_torch + libraries, (FULL, NARROW))


def loaded() -> bool:
    return _measure.cache_info().currsize > 0


@cache
def _measure(
    candidates: tuple[Callable[..., Any], ...], choices: tuple[int, ...]
) -> Fastest | None:
    angles = np.random.default_rng(0).integers(8, size=(384, 512)) * np.pi / 4
    circle = np.stack([np.cos(angles), np.sin(angles)], -1).reshape(len(angles), -1)

    def seconds(multiply: Multiply, tile: np.ndarray) -> float:
        def best(_: int) -> float:
            product, other, ticks = multiply(tile), tile.copy(), [perf_counter()]
            for _ in range(3):
                product(other)
                ticks.append(perf_counter())
            return min(np.diff(ticks))

        return min(each(best, range(min(WORKERS, 2))))

    timed = []
    for library in candidates:
        for levels in choices:
            largest = np.rint((levels + 0.4) * circle).astype(np.float32)
            multiply, codes = partial(library, levels=levels), (largest + levels).astype("B")
            if np.array_equal(multiply(codes)(codes), largest @ largest.T):
                cost = seconds(multiply, codes) / seconds(by_numpy, largest)
                timed.append(Fastest(multiply, levels, cost))
                break
    return min(timed, key=lambda entry: entry.cost, default=None)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@cache
def _transpose() -> Node:
    return Node("Transpose", "int8", "int8")  # several times as quick as NumPy's


def _signed(codes: np.ndarray, levels: int) -> np.ndarray:
    return (codes - np.uint8(levels)).view(np.int8)


@kernel
def _few(left: np.ndarray, right: np.ndarray, levels: int) -> np.ndarray:
    out = np.empty((len(left), len(right)), np.int32)
    for i in range(len(left)):
        zero = levels * left[i].sum()
        for j in range(len(right)):
            total = np.int32(0)
            for d in range(left.shape[1]):
                total = np.int32(total + np.int32(left[i, d]) * np.int32(right[j, d]))
            out[i, j] = total - zero
    return out
