"""Prints the ranges of phigate/text/encoder_ranges.py: `python -m benchmarks.accuracy.fit_ranges`.

It runs the fp32 graph on the paragraphs, table rows and code of the docs, and on the hard answers used for tuning.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

from phigate.text.embedder import MAX_TOKENS
from phigate.text.encoder_graph import INPUT, LENGTHS, build_encoder, input_tables
from phigate.text.model_files import TOKENIZER, WEIGHTS, locate_model
from phigate.text.runtime import load_tokenizer


def texts():
    for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md")):
        yield from page.read_text(encoding="utf-8").replace("\n|", "\n\n|").split("\n\n")[::2]
    for line in (Path(__file__).with_name("hard_answers") / "tuning.jsonl").read_text(encoding="utf-8").splitlines():
        yield json.loads(line)["outputs"][0]


def main():
    weights = load_file(locate_model()[WEIGHTS])
    model = onnx.load_from_string(build_encoder(weights))
    watched = [node.input[0] for node in model.graph.node if node.op_type == "MatMul"]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, watched))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    words, positions = input_tables(weights)
    extremes = []
    for encoded in map(load_tokenizer(locate_model()[TOKENIZER], MAX_TOKENS).encode, texts()):
        embeddings = words[encoded.ids] + positions[: len(encoded.ids)]
        extremes.append(
            [(-x.min(), x.max()) for x in session.run(watched, {INPUT: embeddings[None], LENGTHS: [len(embeddings)]})]
        )
    for layer in np.max(extremes, axis=0).reshape(-1, 4, 2):
        print(f"*({', '.join(f'({-low:.3g}, {high:.3g})' for low, high in layer)}),")


if __name__ == "__main__":
    main()
