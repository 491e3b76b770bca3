"""Continues a text with GPT-2: python gpt2.py "The meaning of life is" [--tokens 40] [--top 40]

It needs `pip install ".[examples]"`, and downloads the weights. The step for one token is recorded
once. All that changes from token to token is in arrays, so that each replay decodes the next one
and the host only has to read the text at the end.
"""

import argparse
import itertools

import numpy as np

import emcompute as emc
from emcompute import nn

HEAD_SIZE = 64


def load_weights(model):
    """On the host, in float16, with the matrices as `linear` takes them."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = {}
    for stored, values in load_file(hf_hub_download(model, "model.safetensors")).items():
        name = stored.removeprefix("transformer.")
        if values.ndim <= 2:  # The others are causal masks.
            weights[name] = (values.T if ".c_" in name else values).astype(np.float16, order="C")
    return weights


@emc.fuse
def norm_linear(x, scale, shift, weight, bias, activation=None):
    return nn.linear(nn.layer_norm(x, len(scale), scale, shift), weight, bias, activation)


@emc.fuse
def add_linear(residual, x, weight, bias):
    return residual + nn.linear(x, weight, bias)


@emc.fuse
def draw(logits, exponentials, temperature):
    """The largest of the logits less the logarithms of such noise is a draw from the softmax."""
    return emc.argmax(logits / temperature - emc.log(exponentials), keepdims=True)


class Decoder:
    def __init__(self, weights, top=40, temperature=1.0, seed=None):
        """It draws from the `top` most likely tokens."""
        self.weights = {name: emc.asarray(values) for name, values in weights.items()}
        self.top, self.temperature, self.rng = top, temperature, emc.random.default_rng(seed)
        self.room, self.width = weights["wpe.weight"].shape
        layers = next(n for n in itertools.count() if f"h.{n}.ln_1.weight" not in weights)
        # For each position, its key and then its value.
        self.caches = [emc.zeros((self.room, 2 * self.width), np.float16) for _ in range(layers)]
        # -1 where a token is still to be drawn.
        self.tokens = emc.zeros(self.room + 1, np.int32)
        # The position of the current token, and that of the next.
        self.cursor = emc.zeros(2, np.int32)
        with emc.record() as self.step:
            self.logits = self.predict()
            self.choose()

    def parameters(self, *names):
        return [self.weights[f"{name}.{part}"] for name in names for part in ("weight", "bias")]

    def predict(self):
        position, length = self.cursor[:1], self.cursor[1:]
        x = nn.embedding(self.tokens[position], self.weights["wte.weight"]).astype(np.float32)
        x += nn.embedding(position, self.weights["wpe.weight"])
        for layer, cache in enumerate(self.caches):
            name = f"h.{layer}"
            qkv = norm_linear(x, *self.parameters(f"{name}.ln_1", f"{name}.attn.c_attn"))
            cache[position] = qkv[:, self.width :]
            query = qkv[:, : self.width].reshape(-1, 1, HEAD_SIZE)
            keys, values = cache.reshape(self.room, 2, -1, HEAD_SIZE).transpose(1, 2, 0, 3)
            y = nn.scaled_dot_product_attention(query, keys, values, key_length=length)
            x = add_linear(x, y.reshape(1, -1), *self.parameters(f"{name}.attn.c_proj"))
            y = norm_linear(x, *self.parameters(f"{name}.ln_2", f"{name}.mlp.c_fc"), "gelu_tanh")
            x = add_linear(x, y, *self.parameters(f"{name}.mlp.c_proj"))
        return norm_linear(x, *self.parameters("ln_f"), self.weights["wte.weight"], None)[0]

    def choose(self):
        logits, candidates = emc.topk(self.logits, self.top)
        drawn = candidates[draw(logits, self.rng.exponential(size=self.top), self.temperature)]
        following = self.cursor[1:]
        given = self.tokens[following]
        self.tokens[following] = emc.where(given < 0, drawn, given)
        self.cursor += 1

    def generate(self, prompt, count):
        """The prompt's tokens, and `count` more."""
        total = len(prompt) + count
        if not prompt or count < 0 or total > self.room + 1:
            raise ValueError(f"give a prompt, and at most {self.room + 1} tokens in all")
        self.tokens[:total] = [*prompt, *[-1] * count]
        self.cursor[...] = [0, 1]
        self.step.replay(total - 1)
        return self.tokens[:total].tolist()


def load_tokenizer(model):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    return Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Continue a text with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="or openai-community/gpt2")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--top", type=int, default=40, help="1 always takes the likeliest token")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    tokenizer = load_tokenizer(options.model)
    decoder = Decoder(load_weights(options.model), options.top, options.temperature, options.seed)
    print(tokenizer.decode(decoder.generate(tokenizer.encode(options.prompt).ids, options.tokens)))
