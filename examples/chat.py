"""Chats with SmolLM2, a small Llama, at 8 or 4 bits: python chat.py [--bits 4] [question]

It needs `pip install ".[examples]"`, and downloads HuggingFaceTB/SmolLM2-135M-Instruct.
"""

import argparse
import json
import sys
from pathlib import Path

import emcompute as emc
from emcompute import nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def prepared(config, stored, bits):
    """Matrices that take the same input are joined, and all are packed unless `bits` is None."""

    def matrix(*names):
        whole = emc.concat([stored.pop(f"{name}.weight") for name in names])
        return nn.quantize(whole, bits) if bits else whole

    def layer(name):
        return (
            stored[f"{name}.input_layernorm.weight"],
            matrix(*[f"{name}.self_attn.{part}_proj" for part in "qkv"]),
            matrix(f"{name}.self_attn.o_proj"),
            stored[f"{name}.post_attention_layernorm.weight"],
            matrix(f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"),
            matrix(f"{name}.mlp.down_proj"),
        )

    layers = [layer(f"model.layers.{n}") for n in range(config["num_hidden_layers"])]
    meanings = matrix("model.embed_tokens")
    last = matrix("lm_head") if "lm_head.weight" in stored else meanings
    return meanings, layers, stored["model.norm.weight"], last


class Llama:
    """The step for one token is recorded once, and all that changes is in arrays."""

    def __init__(self, config, weights, room=1024):
        self.config, self.weights, self.room, self.length = config, weights, room, 0
        self.heads, self.shared = config["num_attention_heads"], config["num_key_value_heads"]
        shape = room, 2 * self.shared, config["hidden_size"] // self.heads
        self.caches = [emc.zeros(shape, emc.float16) for _ in weights[1]]
        # The values' heads stay at position 0, so one launch turns the others and copies these.
        self.is_turned = (
            emc.arange(self.heads + 2 * self.shared)[:, None] < self.heads + self.shared
        )
        # The token, and its position followed by the next.
        self.token, self.cursor = emc.zeros(1, emc.int32), emc.asarray([0, 1], emc.int32)
        with emc.record() as self.step:
            self.logits = self.predict(self.cursor[:1], self.cursor[1:])
            self.token[0] = self.logits.argmax()
            self.cursor += 1

    def norm(self, x, scale):
        return nn.rms_norm(x, len(scale), scale, self.config["rms_norm_eps"])

    def predict(self, position, length):
        (meanings, layers, last_norm, last), heads, shared = self.weights, self.heads, self.shared
        x = nn.embedding(self.token, meanings).astype(emc.float32)
        positions = position * self.is_turned
        for (first, attend, merge, second, widen, narrow), cache in zip(
            layers, self.caches, strict=True
        ):
            parts = nn.linear(self.norm(x, first), attend).reshape(heads + 2 * shared, 1, -1)
            turned = nn.rope(parts, positions, self.config["rope_theta"])
            cache[position] = turned[heads:].swapaxes(0, 1)
            keys, values = emc.split(cache.swapaxes(0, 1), 2)
            y = nn.scaled_dot_product_attention(
                turned[:heads], keys, values, enable_gqa=True, key_length=length
            )
            x = x + nn.linear(y.reshape(1, -1), merge)
            gate, value = emc.split(nn.linear(self.norm(x, second), widen), 2, -1)
            x = x + nn.linear(nn.silu(gate) * value, narrow)
        return nn.linear(self.norm(x, last_norm), last)[0]

    def continued(self, prompt, most=200):
        """Reads more tokens, and then yields the likeliest next one until the end of a turn."""
        if self.length + len(prompt) + most > self.room:
            raise ValueError(f"a conversation has room for {self.room} tokens")
        for token in prompt:
            self.token[0] = token
            self.step.replay()
        self.length += len(prompt)
        for _ in range(most):
            if (token := self.token.item()) == self.config["eos_token_id"]:
                return
            yield token
            self.step.replay()
            self.length += 1


def load(bits):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    weights = prepared(config, emc.load(hf_hub_download(MODEL, "model.safetensors")), bits)
    return Llama(config, weights), Tokenizer.from_file(
        hf_hub_download(MODEL, "tokenizer.json")
    ).compile()


def answer(model, tokenizer, question, most=200):
    ending = "<|im_end|>\n" if model.length else ""
    turn = f"{ending}<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    return tokenizer.decode([*model.continued(tokenizer.encode(turn).ids, most)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Chat with SmolLM2.")
    parser.add_argument("question", nargs="?", help="by default, each line of the input is one")
    parser.add_argument("--bits", type=int, choices=[4, 8], default=8)
    options = parser.parse_args()
    model, tokenizer = load(options.bits)
    for line in [options.question] if options.question else sys.stdin:
        print(answer(model, tokenizer, line.strip()), flush=True)
