"""A policy as an ONNX model."""

import itertools
import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from elevon.exporters.notes import describe_leaf, quoted, target_notes
from elevon.exporters.step import PRODUCTS, Remember, Step, offsets, remembered_size
from elevon.networks import layers, operations
from elevon.networks.backend import NORM_EPSILON
from elevon.networks.graph import Node
from elevon.networks.layers import Shape
from elevon.networks.network import Placed
from elevon.policy import Policy
from elevon.policy.spec import PolicySpec
from elevon.spaces.actions import ActionBounds, Choices
from elevon.spaces.actions.packing import part_name

OPSET, IR_VERSION = 17, 8  # onnx's own defaults are often newer than any runtime can read
ACTION, VALID, STATE, NEXT_STATE = "action", "valid", "history", "next_history"

# The functions whose operator is not just their name with a capital.
_OPERATORS = {"arctan": "Atan", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow"}
_OPERATORS |= {"maximum": "Max", "minimum": "Min", "less_equal": "LessOrEqual"}


def generate(policy: Policy) -> bytes:
    spec, step = policy.spec, Step(policy)
    bounds, names = spec.bounds, input_names(spec)
    graph = _Graph(step)
    values: dict[Node, str] = {}
    for node in step.nodes:
        values[node] = graph.layer(node.placed, *(values[source] for source in node.inputs))
        if isinstance(node.layer, PRODUCTS):
            graph.watch(values[node], math.prod(node.shape))
    graph.action(values[node])
    inputs = [_tensor(names[leaf.name], leaf.dtype, leaf.shape) for leaf in spec.leaves]
    parts = zip(output_names(spec), bounds.parts, strict=True)
    outputs = [_tensor(name, part.map.dtype, part.map.shape) for name, part in parts]
    notes = [f"Input {quoted(names[leaf.name])}: {describe_leaf(leaf)}" for leaf in spec.leaves]
    if graph.kept:
        graph.next_state()
        inputs.append(_tensor(STATE, "float32", (graph.state_size,)))
        outputs.append(_tensor(NEXT_STATE, "float32", (graph.state_size,)))
        notes.append(f"Input {quoted(STATE)}: zeros to begin an episode, and then the last {quoted(NEXT_STATE)}")
    outputs.append(_tensor(VALID, bool, ()))
    notes.append(f"Output {quoted(VALID)}: false where the action is the safe action")
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="elevon",
        doc_string="\n".join([*notes, *target_notes(spec)]),
    )
    helper.set_model_props(model, {"action_repeat": str(policy.action_repeat)})
    return model.SerializeToString()


def input_names(spec: PolicySpec) -> dict[str, str]:
    """Each leaf's input has the leaf's name, with underscores after it if that is taken."""
    taken = {*output_names(spec), VALID, *((STATE, NEXT_STATE) if spec.history > 1 or spec.carried else ())}
    return {leaf.name: _claim(leaf.name, taken) for leaf in spec.leaves}


def output_names(spec: PolicySpec) -> list[str]:
    """One for each array of the action."""
    taken: set[str] = set()
    return [_claim(part_name((ACTION, *part.path)), taken) for part in spec.bounds.parts]


def _claim(wanted: str, taken: set[str]) -> str:
    name = wanted if wanted.isprintable() else ascii(wanted)[1:-1]
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _tensor(name: str, dtype: Any, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _working_type(bounds: ActionBounds) -> type:
    """Doubles only where the bounds need them, since many accelerators have none."""
    return np.float32 if np.can_cast(bounds.dtype, np.float32) else np.float64


class _Graph:
    """The state's first column is 1 once an episode has begun. Any carried leaves follow it, and then the frames."""

    def __init__(self, step: Step) -> None:
        self._step, self._inputs = step, input_names(step.spec)
        taken = set(self._inputs.values())
        self._fresh_names = (name for number in itertools.count() if (name := f"t{number}") not in taken)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._constant_names: dict[bytes, str] = {}
        self.kept: list[str] = []
        self.state_size = 1 + step.carried_size
        self._faults: list[str] = []  # each of shape (batch, 1): 0, or NaN if a watched value is not finite
        for leaf in step.spec.leaves:
            if leaf.dtype != "uint8":
                self.watch(self._inputs[leaf.name], leaf.size)

    def watch(self, x: str, size: int) -> None:
        """By arithmetic, since not every runtime has IsNaN and IsInf."""
        zeros = self._node("Mul", self._reshape(x, size), np.float32(0))
        self._faults.append(self._node("ReduceSum", zeros, np.array([1], np.int64)))

    def _if_valid(self, value: str, otherwise: Any, width: int, outputs: list[str] | None = None) -> str:
        """OpenCV 4 takes no Where whose condition is smaller than its values."""
        zeros = np.zeros(width, np.float32)
        valid = self._node("Equal", self._node("Add", self._fault, zeros), np.float32(0))
        return self._node("Where", valid, value, otherwise, outputs=outputs)

    def layer(self, placed: Placed, *inputs: str) -> str:
        (layer, shapes, output), node = placed, self._node
        x = inputs[0] if inputs else ""
        weights = {role: self._step.weights[key] for key, role, _ in placed.weights()}
        match layer:
            case layers.Input() if layer.source not in self._inputs:
                start = 1 + offsets(self._step.spec.carried)[layer.source]
                return self._reshape(self._columns(STATE, start, math.prod(output)), *output)
            case layers.Input():
                return self._reshape(node("Cast", self._inputs[layer.source], to=onnx.TensorProto.FLOAT), *output)
            case layers.Latest():
                return node("Gather", x, np.array(shapes[0][0] - 1, np.int64), axis=1)
            case Remember():
                return self._remember(placed, x)
            case layers.Reshape():
                return self._reshape(x, *output)
            case layers.Transpose():
                return node("Transpose", x, perm=[0, *(axis + 1 for axis in layer.axes)])
            case layers.OneHot():
                columns, values = layer.table()
                matches = node("Equal", node("Gather", x, columns.astype(np.int64), axis=-1), values)
                return node("Cast", matches, to=onnx.TensorProto.FLOAT)
            case layers.Standardise():
                scaled = node("Mul", node("Sub", x, weights["mean"]), weights["scale"])
                return node("Clip", scaled, np.float32(-layer.limit), np.float32(layer.limit))
            case layers.Affine():
                return node("Add", node("Mul", x, weights["gain"]), weights["shift"])
            case layers.Norm():
                x = node("Sub", x, node("ReduceMean", x, axes=[-1])) if layer.centred else x
                mean_square = node("ReduceMean", node("Mul", x, x), axes=[-1])
                self.watch(mean_square, math.prod(output[:-1]))
                return node("Div", x, node("Sqrt", node("Add", mean_square, np.float32(NORM_EPSILON))))
            case layers.Activation():
                return node(layer.function.capitalize(), x)
            case layers.Dense():
                product = node("MatMul", x, weights["kernel"])
                return node("Add", product, weights["bias"]) if layer.bias else product
            case layers.Conv():
                arrays = weights["kernel"].transpose(3, 2, 0, 1), weights["bias"]
                window = {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2, "pads": [layer.pad] * 4}
                return self._on_images(placed, "Conv", x, *arrays, **window)
            case layers.MaxPool():
                return self._on_images(placed, "MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
            case layers.GRU():
                return self._gru(layer.size, shapes[0], x, weights)
            case layers.Join():
                return node("Sum", *inputs) if layer.add else self._join(*inputs)
            case operations.Elementwise():
                taken = iter(inputs)
                operands = [weights[str(at)] if shape else next(taken) for at, shape in enumerate(layer.operands)]
                return self._elementwise(layer.function, *operands)
            case operations.Reduce(function="sum"):
                return node("ReduceSum", x, np.array([layer.axis + 1], np.int64))
            case operations.Reduce():
                return node(f"Reduce{layer.function.capitalize()}", x, axes=[layer.axis + 1])
            case operations.Take():
                return node("Gather", x, layer.table, axis=layer.axis + 1)
            case operations.MatMul():
                return node("MatMul", *inputs)
            case operations.Constant():
                batch = node("Concat", node("Shape", x, end=1), np.array(output, np.int64), axis=0)
                return node("Expand", weights["value"], batch)
        raise TypeError(f"There is no ONNX for a {layer.kind} layer.")

    def action(self, unit: str) -> None:
        bounds, node = self._step.spec.bounds, self._node
        self.watch(unit, self._step.network.size)
        self._fault = node("Sum", *self._faults)
        node("Equal", self._reshape(self._fault), np.float32(0), outputs=[VALID])
        if carried := self._step.carried_size:
            self.kept.insert(0, self._columns(unit, bounds.size, carried))
        for name, (_, own, units, columns) in zip(output_names(self._step.spec), bounds.parts, strict=True):
            x = unit if own.size == self._step.network.size else self._columns(unit, units.start, own.size)
            value = self._choose(own, x) if isinstance(own, Choices) else self._scale(own, x)
            dtype = np.int64 if isinstance(own, Choices) else _working_type(own)
            safe: np.ndarray = self._step.spec.safe_values[columns].astype(dtype)
            value = self._if_valid(value, safe, safe.size)
            node("Cast", self._reshape(value, *own.shape), outputs=[name], to=_element_type(own.dtype))

    def _choose(self, choices: Choices, unit: str) -> str:
        node = self._node
        zero = node("Mul", self._columns(unit, 0, 1), np.float32(0))
        scores = node("Gather", self._join(unit, zero), choices.table.ravel(), axis=1)
        option = node("ArgMax", self._reshape(scores, *choices.table.shape), axis=2, keepdims=0)
        return node("Add", option, choices.low) if choices.low.any() else option

    def _scale(self, bounds: ActionBounds, unit: str) -> str:
        node = self._node
        dtype = _working_type(bounds)
        centre, half_range, low, high = np.array([bounds.centre, bounds.half_range, bounds.low, bounds.high], dtype)
        value = node("Add", node("Mul", node("Cast", unit, to=_element_type(dtype)), half_range), centre)
        value = node("Min", node("Max", value, low), high)
        return node("Round", value) if bounds.integer else value

    def next_state(self) -> None:
        begun = self._node("Max", self._columns(STATE, 0, 1), np.float32(1))
        self._if_valid(self._join(begun, *self.kept), STATE, self.state_size, outputs=[NEXT_STATE])

    def _remember(self, placed: Placed, x: str) -> str:
        node, size, kept = self._node, math.prod(placed.inputs[0]), remembered_size(placed)
        frame = self._reshape(x, size)
        self.watch(frame, size)
        # OpenCV 4 takes no Tile, and no Where whose condition is smaller than its values.
        begun, repeated = self._columns(STATE, 0, 1), self._join(*[frame] * (kept // size))
        earlier = node("Mul", self._columns(STATE, self.state_size, kept), begun)
        earlier = node("Add", earlier, node("Sub", repeated, node("Mul", repeated, begun)))
        window = self._join(earlier, frame)
        self.kept.append(self._columns(window, size, kept))
        self.state_size += kept
        return self._reshape(window, *placed.output)

    def _gru(self, size: int, shape: Shape, x: str, weights: dict[str, np.ndarray]) -> str:
        """Written out step by step, since OpenCV cannot run ONNX's own GRU on a batch of unknown length."""
        node, frames = self._node, shape[0]
        drives = node("MatMul", x, weights["kernel"])
        drives = self._reshape(node("Add", drives, weights["bias"]) if "bias" in weights else drives, frames * 3 * size)
        self.watch(drives, frames * 3 * size)
        state = ""
        for start in range(0, frames * 3 * size, 3 * size):
            gates, drive = self._columns(drives, start, 2 * size), self._columns(drives, start + 2 * size, size)
            if state:
                echo = node("MatMul", state, weights["recurrent"])
                gates = node("Add", gates, self._columns(echo, 0, 2 * size))
            gates = node("Sigmoid", gates)
            if state:
                reset = self._columns(gates, size, size)
                drive = node("Add", drive, node("Mul", reset, self._columns(echo, 2 * size, size)))
            candidate = node("Tanh", drive)
            gap = node("Sub", candidate, state) if state else candidate
            state = node("Sub", candidate, node("Mul", self._columns(gates, 0, size), gap))
        return state

    def _elementwise(self, function: str, *operands: Any) -> str:
        node, operator = self._node, _OPERATORS.get(function, function.capitalize())
        if function == "where":
            return node("Where", node("Cast", operands[0], to=onnx.TensorProto.BOOL), *operands[1:])
        if function in ("equal", "less", "less_equal"):
            return node("Cast", node(operator, *operands), to=onnx.TensorProto.FLOAT)
        return node(operator, *operands)

    def _on_images(self, placed: Placed, operator: str, x: str, *arrays: np.ndarray, **attributes: Any) -> str:
        """ONNX wants channels first, and the frames in the batch."""
        images = self._node("Transpose", self._reshape(x, *placed.inputs[0][-3:]), perm=[0, 3, 1, 2])
        result = self._node(operator, images, *arrays, **attributes)
        return self._reshape(self._node("Transpose", result, perm=[0, 2, 3, 1]), *placed.output)

    def _join(self, *parts: str) -> str:
        """OpenCV 4 guesses the batch's length as it loads a model, and its guesses agree only after arithmetic."""
        times_one = {part: self._node("Mul", part, np.float32(1)) for part in dict.fromkeys(parts)}
        return self._node("Concat", *(times_one[part] for part in parts), axis=-1)

    def _columns(self, x: str, start: int, count: int) -> str:
        return self._node("Slice", x, *np.array([[start], [start + count], [1]], np.int64))

    def _reshape(self, x: str, *shape: int) -> str:
        return self._node("Reshape", x, np.array([-1, *shape], np.int64))

    def _node(self, operator: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = outputs or [next(self._fresh_names)]
        name = outputs[0]  # onnxruntime 1.20 cannot fuse nodes that have none
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs[-1]

    def _constant(self, values: np.ndarray) -> str:
        """Equal arrays are stored once, since the steps of an unrolled loop share their weights."""
        tensor = numpy_helper.from_array(np.asarray(values))
        if (content := tensor.SerializeToString()) not in self._constant_names:
            tensor.name = self._constant_names[content] = next(self._fresh_names)
            self.constants.append(tensor)
        return self._constant_names[content]
