from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from phigate.models.errors import InputError
from phigate.text.embedder import Embedder, default_embedder
from phigate.text.encoder_graph import INPUT, LENGTHS, build_encoder
from phigate.text.model_files import TOKENIZER, WEIGHTS, locate_model

TEXTS = [
    "Cancel reservation ZFA04Y",
    "Restart the billing service once the nightly backup has finished.",
    "Refund 120 dollars to the original payment method",
    "Bake the bread for forty minutes in a hot oven, then let it cool on a rack before you slice it.",
]


@pytest.fixture(scope="module")
def uncached():
    return Embedder(cache_size=0)


def test_each_text_gets_one_unit_vector(uncached):
    vectors = uncached.embed([*TEXTS, "", " \n", "\ud800 lone surrogate", "\x00", "数据库已满"])
    assert (vectors.shape, vectors.dtype) == ((9, 384), np.float32)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-6)
    assert uncached.embed([]).shape == (0, 384)


def test_cosines_are_those_of_the_published_model(uncached):
    # As sentence-transformers gives them in fp32.
    vectors = uncached.embed(["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."])
    assert (vectors @ vectors.T)[np.triu_indices(3, 1)] == pytest.approx([0.6660, 0.1046, 0.1411], abs=0.03)


def test_int8_stays_close_to_fp32(uncached):
    files = locate_model()
    weights = load_file(files[WEIGHTS])
    session = onnxruntime.InferenceSession(build_encoder(weights))
    tokenizer = Tokenizer.from_file(files[TOKENIZER]).compile()
    words, positions, types = (weights[f"embeddings.{t}_embeddings.weight"] for t in ("word", "position", "token_type"))
    for text, vector in zip(TEXTS, uncached.embed(TEXTS), strict=True):
        ids = tokenizer.encode(text, padding=None).ids
        inputs = {INPUT: (words[ids] + positions[: len(ids)] + types[0])[None], LENGTHS: [len(ids)]}
        exact = session.run(None, inputs)[0][0].mean(axis=0)
        assert vector @ exact / np.linalg.norm(exact) > 0.985


def test_a_vector_is_the_same_bits_in_any_batch_and_any_thread(uncached):
    texts = [f"{text} {number}" for text in TEXTS for number in range(30)] + TEXTS * 2
    alone = np.concatenate([uncached.embed([text]) for text in texts])
    with ThreadPoolExecutor(4) as pool:
        for backwards in pool.map(uncached.embed, [texts[::-1]] * 4):
            assert np.array_equal(backwards[::-1], alone)


def test_the_cache_keeps_the_latest_texts_and_no_more(uncached):
    embedder = Embedder(cache_size=2)
    for texts in (TEXTS, TEXTS[2:], TEXTS[:1]):
        assert np.array_equal(embedder.embed(texts), uncached.embed(texts))
    assert set(embedder._cache) == {TEXTS[3], TEXTS[0]}


def test_changing_a_result_does_not_change_the_cache():
    default_embedder().embed(TEXTS[:1])[:] = 0
    assert default_embedder().embed(TEXTS[:1]).any()


def test_the_first_256_tokens_count_and_no_more(uncached):
    within, beyond = "word " * 250, "word " * 100_000
    assert not np.array_equal(*uncached.embed([within + "cat", within + "dog"]))
    assert np.array_equal(*uncached.embed([beyond + "cat", beyond + "dog"]))


def test_white_space_cannot_push_a_text_out_of_view(uncached):
    assert np.array_equal(*uncached.embed([" " * 10_000 + TEXTS[0], TEXTS[0]]))


def test_one_string_is_not_taken_for_a_list_of_letters(uncached):
    with pytest.raises(InputError, match="list of texts"):
        uncached.embed("hello")


def test_the_process_has_one_default_embedder():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: default_embedder(), range(4)))) == 1


def test_provider_and_threads_come_from_the_environment(monkeypatch, uncached):
    monkeypatch.setenv("PHIGATE_ONNX_PROVIDER", "cpu")
    monkeypatch.setenv("PHIGATE_ONNX_THREADS", "2")
    assert Embedder().embed(TEXTS) == pytest.approx(uncached.embed(TEXTS), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [("PHIGATE_ONNX_PROVIDER", "abacus"), ("PHIGATE_ONNX_THREADS", "0"), ("PHIGATE_ONNX_THREADS", "many")],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"{name}.*{value}"):
        Embedder()
