"""The examples that download pretrained weights, which `make test-models` runs."""

import sys

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from nn import reference
from onnx_models.building import assert_agrees
from PIL import Image
from sklearn.datasets import load_sample_image
from support import ROOT, build, run

import emcompute as emc
from examples import chat, gpt2, resnet18, semantic_search

pytestmark = pytest.mark.models

GPT2 = "distilbert/distilgpt2"


def test_resnet18_agrees_with_a_float64_reference():
    weights = resnet18.load_weights()
    x = resnet18.prepare(Image.fromarray(load_sample_image("china.jpg")))
    on_gpu = {name: emc.asarray(values) for name, values in weights.items()}
    logits = resnet18.resnet18(emc.asarray(x), on_gpu).numpy()
    np.testing.assert_allclose(logits, resnet18.resnet18(x, weights, reference), atol=1e-3)
    assert 698 in np.argsort(-logits[0])[:3]  # "palace": the picture is of the Summer Palace.


@pytest.mark.timeout(900)
def test_the_chat_knows_a_capital():
    assert "Paris" in chat.answer(*chat.load(8), "Capital of France?", 8)


MINI_LM = "Xenova/all-MiniLM-L6-v2"


def test_onnx_minilm_agrees_with_onnxruntime_and_uses_our_kernels():
    tokens, lengths = semantic_search.tokenize(["Hello", semantic_search.SENTENCES[0]])
    tokens, mask = np.int64(tokens), np.int64(np.arange(tokens.shape[1]) < lengths[:, None])
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
    names = assert_agrees(hf_hub_download(MINI_LM, "onnx/model.onnx"), inputs)
    assert (names.count("scaled_dot_product_attention"), names.count("layer_norm")) == (6, 13)


@pytest.mark.timeout(900)
def test_an_onnx_voice_agrees_with_onnxruntime():
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    inputs = {"input": np.int64([[1, 20, 59, 24, 120, 27, 100, 2]]), "input_lengths": np.int64([8])}
    inputs["scales"] = np.float32([0, 1, 0])  # Without noise.
    assert_agrees(hf_hub_download("rhasspy/piper-voices", file), inputs, bound=1e-3)


def test_a_bundled_program_embeds_sentences(tmp_path):
    run([sys.executable, "-m", "emcompute", "bundle", "--onnx", tmp_path / "bundle"])
    source = ROOT / "c_examples/sentences.cpp"
    program = build(tmp_path / "sentences", source, prefix=tmp_path / "bundle")
    files = [hf_hub_download(MINI_LM, name) for name in ("onnx/model.onnx", "vocab.txt")]
    texts = ["Do I need an umbrella?", "It's drizzling, and rain is forecast.", "I like tea."]
    lines = run([program, *files, *texts], clean=True).stdout.splitlines()
    weights, (tokens, lengths) = semantic_search.load_weights(), semantic_search.tokenize(texts)
    vectors = [sentence_vector(x[:n], weights) for x, n in zip(tokens, lengths, strict=True)]
    found = [float(line.split()[0]) for line in lines]
    np.testing.assert_allclose(found, np.array(vectors[1:]) @ vectors[0], atol=1e-4)


def normed(x, weights, name, eps=1e-5):
    return reference.standardized(x, 1, eps) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(x, weights, name):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def attended(parts, heads, is_causal):
    parts = [x.reshape(len(x), heads, -1).swapaxes(0, 1) for x in parts]
    return np.hstack(reference.attention(*parts, is_causal=is_causal))


def gpt2_logits(tokens, weights):
    """For all of a text at once, with no cache."""
    x = np.float64(weights["wte.weight"][tokens]) + weights["wpe.weight"][: len(tokens)]
    for name in (f"h.{n}" for n in range(6)):
        qkv = linear(normed(x, weights, f"{name}.ln_1"), weights, f"{name}.attn.c_attn")
        x = x + linear(attended(np.hsplit(qkv, 3), 12, True), weights, f"{name}.attn.c_proj")
        y = linear(normed(x, weights, f"{name}.ln_2"), weights, f"{name}.mlp.c_fc")
        x = x + linear(reference.EPILOGUES["gelu_tanh"](y), weights, f"{name}.mlp.c_proj")
    return normed(x, weights, "ln_f") @ weights["wte.weight"].T


def test_gpt2_takes_the_likeliest_tokens_of_a_float64_reference():
    weights, prompt = gpt2.load_weights(GPT2), gpt2.load_tokenizer(GPT2).encode("The sky is").ids
    decoder = gpt2.Decoder(weights, top=1)
    decoder.generate([50, 60, 70, 80], 1)  # It leaves nothing that the next text sees.
    tokens = decoder.generate(prompt, 4)
    expected = gpt2_logits(tokens[:-1], weights)
    assert tokens == [*prompt, *expected.argmax(1)[len(prompt) - 1 :]]
    np.testing.assert_allclose(decoder.logits.numpy(), expected[-1], atol=0.05)


def test_gpt2_draws_the_same_tokens_from_cpp(tmp_path):
    weights, prompt = gpt2.load_weights(GPT2), [464, 6766]
    tokens = gpt2.Decoder(weights, top=5, seed=3).generate(prompt, 5)
    ranks = np.argsort(-gpt2_logits(tokens[:-1], weights)).argsort()[range(1, 6), tokens[2:]]
    assert 0 < ranks.max() < 5
    program = build(tmp_path / "gpt2", ROOT / "c_examples/gpt2.cpp")
    printed = run([program, hf_hub_download(GPT2, "model.safetensors"), 5, 5, 3, *prompt]).stdout
    assert [int(word) for word in printed.split()] == tokens


def sentence_vector(tokens, weights):
    """For one sentence, with no padding."""
    words, places, kinds = (
        weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    x = np.float64(words[tokens]) + places[: len(tokens)] + kinds[0]
    x = normed(x, weights, "embeddings.LayerNorm", 1e-12)
    for name in (f"encoder.layer.{n}" for n in range(6)):
        parts = [
            linear(x, weights, f"{name}.attention.self.{n}") for n in ("query", "key", "value")
        ]
        y = linear(attended(parts, 12, False), weights, f"{name}.attention.output.dense")
        x = normed(x + y, weights, f"{name}.attention.output.LayerNorm", 1e-12)
        y = reference.ACTIVATIONS["gelu"](linear(x, weights, f"{name}.intermediate.dense"))
        y = linear(y, weights, f"{name}.output.dense")
        x = normed(x + y, weights, f"{name}.output.LayerNorm", 1e-12)
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_semantic_search_agrees_with_a_float64_reference():
    weights, sentences = semantic_search.load_weights(), semantic_search.SENTENCES
    on_gpu = {name: emc.asarray(values) for name, values in weights.items()}
    tokens, lengths = semantic_search.tokenize(["Hello", sentences[0]])
    found = semantic_search.encode(emc.asarray(tokens), emc.asarray(lengths), on_gpu)
    expected = [sentence_vector(x[:n], weights) for x, n in zip(tokens, lengths, strict=True)]
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)
    assert "rain" in semantic_search.search("Do I need an umbrella?", sentences, on_gpu)[0][0]
