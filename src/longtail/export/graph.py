"""Build ONNX graphs node by node, with their initializers in one shared file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from longtail.inference.onnx import ONNX_WEIGHTS_FILE

_OPSETS, _IR_VERSION = {"": 23, "com.microsoft": 1}, 11
_ALIGNMENT = 64


class WeightFile:
    """The external data of several graphs. Each array is stored once."""

    def __init__(self) -> None:
        self._data, self._tensors = bytearray(), dict[str, TensorProto]()

    def add(self, name: str, array: NDArray[Any]) -> TensorProto:
        """Append `array` unless `name` is already stored, and return its external-data tensor."""
        if name not in self._tensors:
            self._data += bytes(-len(self._data) % _ALIGNMENT)
            type_name = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = TensorProto(name=name, data_type=type_name, dims=array.shape, data_location=TensorProto.EXTERNAL)
            for key, value in (("location", ONNX_WEIGHTS_FILE), ("offset", len(self._data)), ("length", array.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            self._data += array.tobytes()
            self._tensors[name] = tensor
        return self._tensors[name]

    def save(self, output_directory: Path) -> None:
        """Write the weight file into `output_directory`."""
        (output_directory / ONNX_WEIGHTS_FILE).write_bytes(self._data)


class Graph:
    """A value is a string, its ONNX name. Any other input of a node becomes an int64 or float32 constant."""

    def __init__(self, weights: WeightFile) -> None:
        self._weights = weights
        self._inputs: dict[str, Any] = {}
        self._constants: dict[str, TensorProto] = {}
        self._nodes: dict[str, Any] = {}

    def add_input(self, name: str, dtype: type) -> str:
        """Declare the graph input `name` of type `dtype`, and return its value."""
        self._inputs[name] = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
        return name

    def add_weight(self, name: str, array: NDArray[Any]) -> str:
        """Declare `array` as the initializer `name`, and return its value."""
        self._constants[name] = self._weights.add(name, array)
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node of `operator` and return its output value. Identical nodes are created only once."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        key = repr((operator, names, attributes))
        if key not in self._nodes:
            domain, _, type_name = operator.rpartition(".")
            output = f"{type_name}_{len(self._nodes)}"
            self._nodes[key] = helper.make_node(type_name, names, [output], output, domain=domain, **attributes)
        return str(self._nodes[key].output[0])

    def save(self, path: Path, outputs: dict[str, str]) -> None:
        """Write the graph to `path`. `outputs` maps each output name to its value."""
        renamed = {value: name for name, value in outputs.items()}
        for node in self._nodes.values():
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]
        graph = helper.make_graph(
            list(self._nodes.values()),
            path.stem,
            list(self._inputs.values()),
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            list(self._constants.values()),
        )
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="longtail")
        path.write_bytes(model.SerializeToString())

    def _add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"{array.dtype}({array.tolist()})"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name
