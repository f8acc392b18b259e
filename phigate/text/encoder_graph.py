"""A BERT encoder as a fused ONNX graph, built from the published weights.

The graph takes texts laid end to end, as their summed token and position embeddings, and returns its last layer.
Attention runs on each text by itself, there is no padding, and activations are quantised over fixed ranges. So nothing
that a text's result rests on is shared.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Weights = Mapping[str, NDArray[np.float32]]
Ranges = Sequence[tuple[float, float]]
"""The least and the greatest input of each matrix product, in the graph's order."""

INPUT, LENGTHS = "embeddings", "lengths"
_HEADS = 12
FUSED = "com.microsoft"
# Without VNNI, x86 adds pairs of byte products in 16 bits. Weights of 7 bits cannot overflow that on any CPU.
_WEIGHT_LIMIT = 63


class EncoderGraph:
    """Collects the nodes of a graph. Each method adds some, and returns the name of their result."""

    epsilon = 1e-12

    def __init__(self, weights: Weights, ranges: Ranges | None) -> None:
        self.weights = weights
        self.ranges = None if ranges is None else iter(ranges)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, kind: str, *inputs: str | NDArray[Any], outputs: int = 1, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"{kind}_{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def constant(self, value: NDArray[Any]) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def parameters(self, *modules: str) -> list[NDArray[np.float32]]:
        return [np.concatenate([self.weights[f"{name}.{part}"] for name in modules]) for part in ("weight", "bias")]

    def dense(self, x: str, *modules: str, spread: NDArray[np.float32] | None = None) -> str:
        """Several modules with one input become one product. `spread` is how large each channel of `x` tends to be."""
        weight, bias = self.parameters(*modules)
        if spread is not None:
            # All channels share 256 levels, so the few large ones hand their size over to the weights.
            (x,) = self.node("Mul", x, np.reciprocal(spread))
            weight = weight * spread
        return self.product(x, weight, bias)

    def product(self, x: str, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> str:
        if self.ranges is None:
            return self.node("Add", *self.node("MatMul", x, weight.T), bias)[0]
        low, high = next(self.ranges)
        step, zero = np.array((high - low) / 255, np.float32), np.array(round(255 * low / (low - high)), np.uint8)
        levels, scale = quantised(weight)
        (x,) = self.node("QuantizeLinear", x, step, zero)
        return self.node("MatMulIntegerToFloat", x, levels, step, scale, zero, "", bias, domain=FUSED)[0]

    def add_and_norm(self, x: str, residual: str, block: str) -> str:
        (x,) = self.node("Add", x, residual)
        return self.node("LayerNormalization", x, *self.parameters(f"{block}.LayerNorm"), epsilon=self.epsilon)[0]

    def encode(self) -> str:
        """The last layer, from INPUT."""
        (x,) = self.node("LayerNormalization", INPUT, *self.parameters("embeddings.LayerNorm"), epsilon=self.epsilon)
        for index in range(sum(name.endswith("intermediate.dense.bias") for name in self.weights)):
            x = self.layer(x, f"encoder.layer.{index}")
        return x

    def attention(self, x: str, name: str) -> str:
        packed = self.dense(x, *(f"{name}.{part}" for part in ("query", "key", "value")))
        text, context, *query_key_value = (f"{name}.{part}" for part in ("text", "context", "query", "key", "value"))
        nodes = [
            helper.make_node("Split", [text], query_key_value, axis=-1),
            helper.make_node("MultiHeadAttention", query_key_value, [context], domain=FUSED, num_heads=_HEADS),
        ]
        takes, gives = ([helper.make_tensor_value_info(value, TensorProto.FLOAT, None)] for value in (text, context))
        texts = self.node("SplitToSequence", packed, LENGTHS, axis=1)
        contexts = self.node("SequenceMap", *texts, body=helper.make_graph(nodes, name, takes, gives))
        return self.node("ConcatFromSequence", *contexts, axis=1)[0]

    def layer(self, x: str, name: str) -> str:
        context = self.attention(x, f"{name}.attention.self")
        x = self.add_and_norm(self.dense(context, f"{name}.attention.output.dense"), x, f"{name}.attention.output")
        return self.add_and_norm(self.feed_forward(x, name), x, f"{name}.output")

    def feed_forward(self, x: str, name: str) -> str:
        gain = np.abs(self.weights[f"{name}.attention.output.LayerNorm.weight"])
        reach = np.linalg.norm(self.weights[f"{name}.intermediate.dense.weight"] * gain, axis=1)
        (hidden,) = self.node("FastGelu", self.dense(x, f"{name}.intermediate.dense", spread=gain), domain=FUSED)
        return self.dense(hidden, f"{name}.output.dense", spread=reach)

    def serialise(self, output: str, *more_inputs: ValueInfoProto) -> bytes:
        width = len(self.weights["embeddings.LayerNorm.weight"])
        inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, "tokens", width]), *more_inputs]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "encoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        serialised: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        return serialised


def quantised(weight: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """The transposed weights as whole numbers, and the scale of each column."""
    scale = np.abs(weight).max(axis=1) / np.float32(_WEIGHT_LIMIT)
    return np.rint(weight.T / scale).astype(np.int8), scale


def input_tables(weights: Weights) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The rows by token and by position, whose sum is the graph's input."""
    words, positions, types = (weights[f"embeddings.{t}_embeddings.weight"] for t in ("word", "position", "token_type"))
    return words, positions + types[0]


def build_encoder(weights: Weights, ranges: Ranges | None = None) -> bytes:
    """The serialised graph, from and to [1, tokens, width]. It is int8 with `ranges`, and else fp32."""
    graph = EncoderGraph(weights, ranges)
    return graph.serialise(graph.encode(), helper.make_tensor_value_info(LENGTHS, TensorProto.INT64, ["texts"]))
