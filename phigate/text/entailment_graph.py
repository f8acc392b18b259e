"""A DeBERTa-v3 classifier as an ONNX graph, built from the published weights.

DeBERTa is BERT with another attention: a token's position is not added to it, and the score of two tokens has two more
terms, which depend on the distance between them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from phigate.text.encoder_graph import FUSED, INPUT, EncoderGraph, Weights, quantised

# Up to this distance each has a row of its own in the model's table. Longer ones share rows, which is not built here.
MAX_TOKENS = 128
_HEADS, _HEAD_WIDTH = 6, 64
_SCALE = (3 * _HEAD_WIDTH) ** -0.5
_FIRST_ROW, _END_ROW, _FORWARD, _BACKWARD = "first_row", "end_row", "forward", "backward"


class _Deberta(EncoderGraph):
    epsilon = 1e-7

    def __init__(self, weights: Weights, int8: bool) -> None:
        super().__init__(weights, None)
        self._int8 = int8
        table, (gain, bias) = weights["encoder.rel_embeddings.weight"], self.parameters("encoder.LayerNorm")
        table = table[len(table) // 2 - MAX_TOKENS : len(table) // 2 + MAX_TOKENS]
        centred = table - table.mean(axis=1, keepdims=True)
        self._distances = centred / np.sqrt(centred.var(axis=1, keepdims=True) + self.epsilon) * gain + bias

    def product(self, x: str, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> str:
        """The range of `x` is taken from the pair itself, which is the same whenever that pair is read."""
        if not self._int8:
            return super().product(x, weight, bias)
        return self.node("DynamicQuantizeMatMul", x, *quantised(weight), "", bias, domain=FUSED)[0]

    def attention(self, x: str, name: str) -> str:
        modules = [f"{name}.{part}_proj" for part in ("query", "key", "value")]
        query, key, value = self.node("Split", self.dense(x, *modules), outputs=3, axis=-1)
        to_position = self._by_distance(query, modules[1], _FORWARD)
        (from_position,) = self.node("Transpose", self._by_distance(key, modules[0], _BACKWARD), perm=[0, 1, 3, 2])
        (bias,) = self.node("Add", to_position, from_position)
        settings: dict[str, Any] = {"domain": FUSED, "num_heads": _HEADS, "scale": _SCALE}
        return self.node("MultiHeadAttention", query, key, value, "", "", bias, **settings)[0]

    def _by_distance(self, content: str, module: str, rows: str) -> str:
        """For each head and two tokens, the first token's content times the projection of their distance."""
        weight, bias = self.parameters(module)
        table = ((self._distances @ weight.T + bias) * _SCALE).reshape(-1, _HEADS, _HEAD_WIDTH).transpose(1, 2, 0)
        (in_reach,) = self.node("Slice", table, _FIRST_ROW, _END_ROW, np.array([2]))
        (split,) = self.node("Reshape", content, np.array([0, 0, _HEADS, _HEAD_WIDTH]))
        (scores,) = self.node("MatMul", *self.node("Transpose", split, perm=[0, 2, 1, 3]), in_reach)
        return self.node("GatherElements", scores, rows, axis=3)[0]


def build_classifier(weights: Weights, int8: bool) -> bytes:
    """The serialised graph, from `graph_inputs` to the chance of each label."""
    graph = _Deberta(weights, int8)
    (first_token,) = graph.node("Gather", graph.encode(), np.array(0), axis=1)
    (pooled,) = graph.node("Gelu", graph.dense(first_token, "pooler.dense"), domain=FUSED)
    (chances,) = graph.node("Softmax", graph.dense(pooled, "classifier"))
    names = (_FIRST_ROW, _END_ROW, _FORWARD, _BACKWARD)
    return graph.serialise(chances, *(helper.make_tensor_value_info(name, TensorProto.INT64, None) for name in names))


def graph_inputs(embeddings: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
    """The embeddings of a pair's tokens, the rows of the distance table that they span, and the row for each two."""
    furthest, positions = len(embeddings) - 1, np.arange(len(embeddings))
    distances = np.tile(np.subtract.outer(positions, positions), (1, _HEADS, 1, 1))
    return {
        INPUT: embeddings[None],
        _FIRST_ROW: np.array([MAX_TOKENS - furthest]),
        _END_ROW: np.array([MAX_TOKENS + furthest + 1]),
        _FORWARD: furthest + distances,
        _BACKWARD: furthest - distances,
    }
