// Continues a list of tokens with GPT-2, as examples/gpt2.py does, and prints them all.
//
//   ./gpt2 model.safetensors COUNT TOP SEED TOKEN...
//
// The file is that of distilbert/distilgpt2 or openai-community/gpt2, from huggingface.co.

#include <EMCompute.hpp>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

using emc::Array;
using emc::call;

// Reads float32 tensors from a safetensors file as they are first asked for.
class Weights {
 public:
  explicit Weights(const char *path) : file_(path, std::ios::binary) {
    std::uint64_t size = 0;
    if (!file_.read(reinterpret_cast<char *>(&size), 8) || size > (1u << 24))
      throw std::runtime_error(std::string(path) + " is no safetensors file");
    file_.exceptions(std::ios::failbit | std::ios::badbit);
    header_.resize(size);
    file_.read(header_.data(), std::streamsize(size));
  }

  bool has(const std::string &name) const { return entry(name) != std::string::npos; }

  // In float16, with the matrices as `linear` takes them.
  const Array &operator[](const std::string &name) {
    if (loaded_.count(name)) return loaded_[name];
    if (!has(name) || header_.compare(field(name, "dtype"), 5, "\"F32\""))
      throw std::runtime_error("the file has no float32 tensor " + name);
    const auto shape = list(name, "shape"), range = list(name, "data_offsets");
    std::vector<float> values(std::size_t(range.at(1) - range[0]) / 4);
    file_.seekg(8 + std::streamoff(header_.size()) + range[0]);
    file_.read(reinterpret_cast<char *>(values.data()), std::streamsize(4 * values.size()));
    Array tensor(emc::Device(), values, shape);
    if (shape.size() == 2 && name.find(".c_") != name.npos) tensor = tensor.permute({1, 0});
    return loaded_[name] = emc::astype<emc::half>(tensor);
  }

 private:
  std::size_t entry(const std::string &name) const {
    return std::min(header_.find('"' + name + '"'), header_.find("\"transformer." + name + '"'));
  }

  std::size_t field(const std::string &name, const std::string &key) const {
    return header_.find(':', header_.find('"' + key + '"', entry(name))) + 1;
  }

  std::vector<std::int64_t> list(const std::string &name, const std::string &key) const {
    std::istringstream text(header_.substr(field(name, key)));
    std::vector<std::int64_t> numbers;
    char mark;
    for (std::int64_t number; text >> mark && mark != ']' && text >> number;) numbers.push_back(number);
    return numbers;
  }

  std::ifstream file_;
  std::string header_;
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
