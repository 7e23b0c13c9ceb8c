"""One ONNX operator as a function of one array, run by ONNX Runtime on the calling thread.

The model's few bytes are written here, by the field numbers of onnx.proto, because importing the
`onnx` package can take longer than 8 bits save on a search of 13,000 rows.
"""

import os

import numpy as np

TYPES = {"uint8": 2, "int8": 3, "int32": 6}


class Node:
    def __init__(self, operator: str, takes: str, gives: str, **constants: np.ndarray) -> None:
        """The constants are the operator's further inputs, in order."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._held = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, constants.values())]
        options.add_external_initializers([*constants], self._held)
        self._session = onnxruntime.InferenceSession(
            _model(operator, takes, gives, constants), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, array: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"x": array})[0]


def _model(operator: str, takes: str, gives: str, constants: dict[str, np.ndarray]) -> bytes:
    def value(name: str, kind: str) -> bytes:
        return _field(1, name) + _field(2, _field(1, _field(1, TYPES[kind])))

    def external(name: str, array: np.ndarray) -> bytes:
        tensor = _field(1, *array.shape) + _field(2, TYPES[array.dtype.name]) + _field(8, name)
        return tensor + _field(13, _field(1, "location") + _field(2, name)) + _field(14, 1)

    node = _field(1, "x", *constants) + _field(2, "y") + _field(4, operator)
    graph = (
        _field(1, node)
        + _field(2, operator)
        + _field(5, *(external(*c) for c in constants.items()))
    )
    graph += _field(11, value("x", takes)) + _field(12, value("y", gives))
    return _field(1, 8) + _field(7, graph) + _field(8, _field(2, 13))  # IR version 8, opset 13


def _field(number: int, *values: int | str | bytes) -> bytes:
    """A Protocol Buffers field, once for each value."""
    out = b""
    for value in values:
        if isinstance(value, int):
            out += _varint(8 * number) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += _varint(8 * number + 2) + _varint(len(data)) + data
    return out


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([128 | number % 128]) + _varint(number >> 7)
