"""Finds the lines that mean most nearly what a query does: python semantic_search.py [query [file]]

It needs `pip install ".[examples]"`, and downloads sentence-transformers/all-MiniLM-L6-v2.
"""

import sys
from pathlib import Path

import numpy as np

import emcompute as emc
from emcompute import nn

MODEL, LAYERS, HEADS, MOST_TOKENS = "sentence-transformers/all-MiniLM-L6-v2", 6, 12, 256
SENTENCES = [
    "The bakery opens at six and sells out of bread by noon.",
    "A graphics card runs thousands of threads at once.",
    "Heavy rain is expected along the coast tomorrow.",
    "She tuned her violin before the concert.",
    "The puppy chewed through another pair of slippers.",
]


def load_weights():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download(MODEL, "model.safetensors"))


def tokenize(sentences):
    """The tokens, padded to the longest sentence, and each sentence's length."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    options = {"padding": Padding(), "truncation": Truncation(MOST_TOKENS)}
    found = tokenizer.compile().encode_batch(sentences, **options)
    return np.int32([x.ids for x in found]), np.int32([sum(x.attention_mask) for x in found])


@emc.fuse
def add_and_norm(residual, x, weight, bias, scale, shift):
    return nn.layer_norm(residual + nn.linear(x, weight, bias), len(bias), scale, shift, 1e-12)


def encode(tokens, lengths, weights):
    """A unit vector for each sentence: the mean of what BERT makes of its tokens."""

    def parameters(*names):
        return [weights[f"{name}.{part}"] for name in names for part in ("weight", "bias")]

    def heads(x, name):
        x = nn.linear(x, *parameters(name))
        return x.reshape(*tokens.shape, HEADS, -1).transpose(0, 2, 1, 3)

    words, places, kinds = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = nn.embedding(tokens, words) + (places[: tokens.shape[1]] + kinds[0])
    x = nn.layer_norm(x, x.shape[-1], *parameters("embeddings.LayerNorm"), 1e-12)
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        q, k, v = (heads(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value"))
        y = nn.scaled_dot_product_attention(q, k, v, key_length=lengths)
        y, name = y.transpose(0, 2, 1, 3).reshape(x.shape), f"{layer}.attention.output"
        x = add_and_norm(x, y, *parameters(f"{name}.dense", f"{name}.LayerNorm"))
        y, name = (
            nn.linear(x, *parameters(f"{layer}.intermediate.dense"), "gelu"),
            f"{layer}.output",
        )
        x = add_and_norm(x, y, *parameters(f"{name}.dense", f"{name}.LayerNorm"))
    is_token = emc.arange(tokens.shape[1], device=x.device)[:, None] < lengths[:, None, None]
    total = emc.where(is_token, x, 0).sum(1)
    return total / emc.linalg.norm(total, axis=1, keepdims=True)


def search(query, sentences, weights, count=3):
    """The nearest sentences, each with its cosine."""
    tokens, lengths = map(emc.asarray, tokenize([query, *sentences]))
    batches = [slice(first, first + 64) for first in range(0, len(tokens), 64)]
    vectors = emc.concat([encode(tokens[each], lengths[each], weights) for each in batches])
    cosines, places = emc.topk(vectors[1:] @ vectors[0], min(count, len(sentences)))
    return [(sentences[at], x) for at, x in zip(places.tolist(), cosines.tolist(), strict=True)]


if __name__ == "__main__":
    lines = Path(sys.argv[2]).read_text().splitlines() if sys.argv[2:] else SENTENCES
    on_gpu = {name: emc.asarray(values) for name, values in load_weights().items()}
    query = sys.argv[1] if sys.argv[1:] else "Do I need an umbrella?"
    for line, cosine in search(query, lines, on_gpu):
        print(f"{cosine:5.2f}  {line}")
