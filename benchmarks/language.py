"""The layers of a transformer, and the examples' GPT-2 and MiniLM with random weights."""

import functools
import time
from types import SimpleNamespace

import numpy as np

import emcompute as emc
from emcompute import nn
from examples import gpt2, semantic_search

from .harness import median_time, on_software, queued_time, report, synchronized, torch
from .networks import SHRINK, assert_near, random

try:
    import transformers
except ImportError:
    transformers = None

POSITION = 256 // SHRINK
#: How many tokens are timed in a row.
SAMPLED = 32
TOKENS = np.random.default_rng(0).integers(0, 30522, (max(64 // SHRINK**2, 1), 128))


def on_cuda(values):
    return torch.from_numpy(values).cuda()


def layer(title, name, arguments):
    """`arguments(convert)` gives those of a function that both libraries have."""
    ours, peer = arguments(emc.asarray), None
    if torch:
        function, theirs = getattr(torch.nn.functional, name), arguments(on_cuda)
        assert_near(getattr(nn, name)(*ours).numpy(), function(*theirs).cpu().numpy(), 1e-4)
        peer = queued_time(lambda: function(*theirs), "torch")
    report(title, queued_time(lambda: getattr(nn, name)(*ours)), {"PyTorch": peer})


def layers():
    x, weight, bias = random(16384 // SHRINK, 768), random(768), random(768)
    layer(f"layer_norm of {len(x)}x768", "layer_norm", lambda f: (f(x), [768], f(weight), f(bias)))
    for batch, tokens in ((8, 1024), (1, 16384)):
        values = 4 * random(3, max(batch // SHRINK, 1), 12, tokens // SHRINK, 64)
        layer(
            f"attention, {'x'.join(map(str, values.shape[1:]))}",
            "scaled_dot_product_attention",
            lambda convert, values=values: [convert(each) for each in values],
        )


def add_layer(weights, name, outputs, inputs=None):
    """A linear layer, or without inputs a norm."""
    weight = random(outputs, inputs) * (3 / inputs) ** 0.5 if inputs else random(outputs) / 4 + 1
    weights |= {f"{name}.weight": weight, f"{name}.bias": random(outputs) / 10}


def gpt2_weights(count, words):
    weights = {"wte.weight": random(words, 768) / 5, "wpe.weight": random(1024, 768) / 5}
    add_layer(weights, "ln_f", 768)
    sizes = {"ln_1": (768,), "attn.c_attn": (2304, 768), "attn.c_proj": (768, 768)}
    sizes |= {"ln_2": (768,), "mlp.c_fc": (3072, 768), "mlp.c_proj": (768, 3072)}
    for n in range(count):
        for name, size in sizes.items():
            add_layer(weights, f"h.{n}.{name}", *size)
    return {name: values.astype(np.float16) for name, values in weights.items()}


def torch_step(weights, caches, token):
    """The example's step at POSITION, in PyTorch's quickest words."""
    functional = torch.nn.functional

    def norm(x, name):
        return functional.layer_norm(x, [768], weights[f"{name}.weight"], weights[f"{name}.bias"])

    def linear(x, name):
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = weights["wte.weight"][token] + weights["wpe.weight"][POSITION]
    for n, cache in enumerate(caches):
        qkv = linear(norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn")
        cache[POSITION] = qkv[0, 768:]
        keys, values = cache[: POSITION + 1].view(1, -1, 2, 12, 64).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(qkv[:, :768].view(1, 12, 1, 64), keys, values)
        x = x + linear(y.reshape(1, 768), f"h.{n}.attn.c_proj")
        y = functional.gelu(linear(norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc"), approximate="tanh")
        x = x + linear(y, f"h.{n}.mlp.c_proj")
    return functional.linear(norm(x, "ln_f"), weights["wte.weight"])[0]


def generated_time():
    """The median time from one token to the next, after POSITION others."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).half().cuda().eval()
    prompt, times = torch.ones((1, POSITION), dtype=torch.long).cuda(), []
    # It is handed each token on the host.
    clock = SimpleNamespace(put=lambda _: times.append(time.perf_counter()), end=lambda: None)
    options = {"max_new_tokens": 2 * SAMPLED, "min_new_tokens": 2 * SAMPLED, "pad_token_id": 0}
    for _ in range(2):  # The first run prepares kernels for each length.
        model.generate(prompt, do_sample=True, streamer=clock, **options)
    return float(np.median(np.diff(times[-SAMPLED:])))


def decoding():
    count = 1 if on_software() else 12
    weights = gpt2_weights(count, 50257 // SHRINK)
    decoder = gpt2.Decoder(weights, seed=0)
    token = decoder.generate([1], POSITION)[-1]  # The cursor is at POSITION now.
    with emc.record() as step:
        logits = decoder.predict()
    step.replay()
    peers = {"a CUDA graph": None}
    if torch:
        caches = [on_cuda(cache.numpy()) for cache in decoder.caches]
        theirs = (
            {name: on_cuda(x) for name, x in weights.items()},
            caches,
            on_cuda(np.int64([token])),
        )
        assert_near(logits.numpy(), torch_step(*theirs).float().cpu().numpy(), 2e-2)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            torch_step(*theirs)
        peers["a CUDA graph"] = queued_time(graph.replay, "torch")
    title = f"GPT-2 of {count} layers, logits at position {POSITION}"
    report(title, queued_time(step.replay), peers)

    def sample():
        decoder.tokens[POSITION + 1 :] = -1
        decoder.cursor[...] = [POSITION, POSITION + 1]
        decoder.step.replay(SAMPLED)
        assert min(decoder.tokens[: POSITION + SAMPLED + 1].tolist()) >= 0

    peers = {"transformers": torch and transformers and generated_time()}
    report("  a token, with top-k sampling", median_time(sample, 5) / SAMPLED, peers)
    with emc.profile() as profile:
        synchronized(step.replay)()
    print(profile)


def minilm_weights():
    sizes = {"word": 30522, "position": 512, "token_type": 2}
    weights = {f"embeddings.{n}_embeddings.weight": random(size, 384) for n, size in sizes.items()}
    add_layer(weights, "embeddings.LayerNorm", 384)
    for name in (f"encoder.layer.{n}" for n in range(semantic_search.LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            add_layer(weights, f"{name}.attention.{part}", 384, 384)
        add_layer(weights, f"{name}.intermediate.dense", 1536, 384)
        add_layer(weights, f"{name}.output.dense", 384, 1536)
        for part in ("attention.output", "output"):
            add_layer(weights, f"{name}.{part}.LayerNorm", 384)
    return weights


def bert(weights):
    """transformers' model with these weights, as a function from tokens to unit vectors."""
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    tensors = {name: torch.as_tensor(x) for name, x in weights.items()}
    model = transformers.BertModel(config, add_pooling_layer=False)
    model.load_state_dict(tensors)
    model = (
        model.to("cuda", tensors["embeddings.LayerNorm.bias"].dtype).eval().requires_grad_(False)
    )
    return lambda tokens: torch.nn.functional.normalize(model(tokens).last_hidden_state.mean(1))


def minilm():
    weights, tokens = minilm_weights(), TOKENS
    on_gpu = {name: emc.asarray(values) for name, values in weights.items()}
    ours, peer = (emc.asarray(tokens, np.int32), emc.full(len(tokens), 128, np.int32), on_gpu), None
    if torch and transformers:
        theirs = functools.partial(bert(weights), on_cuda(tokens))
        assert_near(semantic_search.encode(*ours).numpy(), theirs().cpu().numpy(), 1e-4)
        peer = queued_time(theirs, "torch")
    seconds = queued_time(lambda: semantic_search.encode(*ours))
    report(f"MiniLM, {len(tokens)} sentences of 128 tokens", seconds, {"transformers": peer})


def main():
    layers()
    decoding()
    minilm()
