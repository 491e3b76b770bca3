// Continues a list of tokens with GPT-2, as examples/gpt2.py does, and prints them all.
//
//   ./gpt2 model.safetensors COUNT TOP SEED TOKEN...
//
// The file is that of distilbert/distilgpt2 or openai-community/gpt2, from huggingface.co.

#include <EMCompute.hpp>

#include <iostream>
#include <map>

using emc::Array;
using emc::call;

// Loads each tensor when it is first asked for: in float16, and a matrix as `linear` takes it.
class Weights {
 public:
  explicit Weights(const char *path) : path_(path) {
    if (!has("wpe.weight")) prefix_ = "transformer.";
  }

  const Array &operator[](const std::string &name) {
    if (loaded_.count(name)) return loaded_[name];
    Array tensor = emc::load(emc::Device(), path_, prefix_ + name);
    if (tensor.ndim() == 2 && name.find(".c_") != name.npos) tensor = tensor.permute({1, 0});
    return loaded_[name] = emc::astype<emc::half>(tensor);
  }

  bool has(const std::string &name) try {
    return (*this)[name].handle();
  } catch (const emc::Error &error) {
    if (error.status() != EMC_ERROR_ARGUMENT) throw;
    return false;
  }

 private:
  std::string path_, prefix_;
  std::map<std::string, Array> loaded_;
};

// The logits for the token after one at a position. Each cache gets that position's key and value.
static Array predict(Weights &weights, const std::vector<Array> &caches, const Array &token,
                     const Array &position, const Array &length) {
  const std::int64_t width = weights["wpe.weight"].shape()[1];
  const auto norm = [&](const Array &x, const std::string &name) {
    return call("layer_norm", {x, width, weights[name + ".weight"], weights[name + ".bias"]});
  };
  const auto linear = [&](const Array &x, const std::string &name) {
    return call("linear", {x, weights[name + ".weight"], weights[name + ".bias"]});
  };

  Array x = emc::astype<float>(call("embedding", {token, weights["wte.weight"]}));
  x += call("embedding", {position, weights["wpe.weight"]});
  for (std::size_t layer = 0; layer < caches.size(); layer++) {
    const std::string name = "h." + std::to_string(layer);
    const Array qkv = linear(norm(x, name + ".ln_1"), name + ".attn.c_attn");
    call("setitem", {caches[layer], position, qkv.slice(1, width, 3 * width)}, 0);
    const Array query = qkv.slice(1, 0, width).reshape({width / 64, 1, 64});
    const Array cache = caches[layer].reshape({-1, 2, width / 64, 64}).permute({1, 2, 0, 3});
    const Array y = call("scaled_dot_product_attention", {query, cache[0], cache[1], {"key_length", length}});
    x += linear(y.reshape({1, width}), name + ".attn.c_proj");
    const Array hidden = call("linear", {norm(x, name + ".ln_2"), weights[name + ".mlp.c_fc.weight"],
                                         weights[name + ".mlp.c_fc.bias"], "gelu_tanh"});
    x += linear(hidden, name + ".mlp.c_proj");
  }
  return call("linear", {norm(x, "ln_f"), weights["wte.weight"]})[0];
}

int main(int argc, char **argv) try {
  if (argc < 6) throw std::runtime_error("usage: gpt2 model.safetensors COUNT TOP SEED TOKEN...");
  const int count = std::stoi(argv[2]), top = std::stoi(argv[3]), seed = std::stoi(argv[4]);
  const emc::Device device;
  Weights weights(argv[1]);
  const auto places = weights["wpe.weight"].shape();
  std::vector<std::int32_t> text;
  for (int i = 5; i < argc; i++) text.push_back(std::stoi(argv[i]));
  if (count < 0 || argc - 5 + count > places[0] + 1) throw std::runtime_error("too many tokens");
  text.insert(text.end(), std::size_t(count), -1);  // Those that are still to be drawn.

  std::vector<Array> caches;
  while (weights.has("h." + std::to_string(caches.size()) + ".ln_1.weight"))
    caches.push_back(Array::zeros<emc::half>(device, {places[0], 2 * places[1]}));
  Array tokens(device, text), cursor(device, std::vector<std::int32_t>{0, 1});
  const Array position = cursor.slice(0, 0, 1), following = cursor.slice(0, 1, 2);
  const Array generator = call("random.state", {seed, {"like", tokens}});

  // A recording cannot upload, so a first pass brings the weights in.
  predict(weights, caches, emc::take(tokens, position), position, following);
  const emc::Recording step = emc::record([&] {
    const Array logits = predict(weights, caches, emc::take(tokens, position), position, following);
    const std::vector<Array> best = call("topk", {logits, top}, 2);
    const Array noise = emc::log(call("random.exponential", {generator, {"size", top}}));
    const Array choice = call("argmax", {best[0] - noise, {"keepdims", true}});
    const Array given = emc::take(tokens, following);
    call("setitem", {tokens, following, emc::where(given < 0, emc::take(best[1], choice), given)}, 0);
    cursor += 1;
  });
  step.replay(text.size() - 1);
  for (const std::int32_t token : tokens.to_vector<std::int32_t>()) std::cout << token << ' ';
  std::cout << '\n';
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
