// Embeds sentences with the ONNX file of Xenova/all-MiniLM-L6-v2, and compares the first with the rest.
//
//   sentences onnx/model.onnx vocab.txt "Do I need an umbrella?" "It will rain today." "I like tea."
//
// It runs where there is no Python if it is linked to a bundle: emcompute bundle --onnx DIR

#include <algorithm>
#include <cctype>
#include <fstream>
#include <iostream>
#include <string>
#include <unordered_map>
#include <vector>

#include "EMCompute.hpp"

using Tokens = std::vector<std::int64_t>;
using Vocabulary = std::unordered_map<std::string, std::int64_t>;

// The longest known pieces of a word, from its start.
Tokens word_pieces(const std::string &word, const Vocabulary &known) {
  Tokens pieces;
  for (std::size_t start = 0, size; start < word.size(); start += size) {
    auto found = known.end();
    for (size = word.size() - start; size; size--)
      if ((found = known.find((start ? "##" : "") + word.substr(start, size))) != known.end()) break;
    if (!size) return {known.at("[UNK]")};
    pieces.push_back(found->second);
  }
  return pieces;
}

// BERT's tokenizer, for text in ASCII.
Tokens tokenize(const std::string &text, const Vocabulary &known) {
  Tokens tokens{known.at("[CLS]")};
  std::string word;
  const auto end_word = [&] {
    for (const auto piece : word_pieces(word, known)) tokens.push_back(piece);
    word.clear();
  };
  for (const unsigned char letter : text) {
    if (std::isspace(letter) || std::ispunct(letter)) end_word();
    if (!std::isspace(letter)) word += static_cast<char>(std::tolower(letter));
    if (std::ispunct(letter)) end_word();
  }
  end_word();
  tokens.push_back(known.at("[SEP]"));
  return tokens;
}

int main(int count, char **words) try {
  if (count < 5) throw std::invalid_argument("usage: sentences MODEL VOCABULARY QUERY SENTENCE...");
  Vocabulary known;
  std::ifstream lines(words[2]);
  for (std::string line; std::getline(lines, line);) known.emplace(line, known.size());
  if (!known.count("[CLS]")) throw std::invalid_argument(std::string(words[2]) + " is no vocabulary");

  std::vector<Tokens> sentences;
  std::size_t longest = 0;
  for (int n = 3; n < count; n++) {
    sentences.push_back(tokenize(words[n], known));
    longest = std::max(longest, sentences.back().size());
  }
  Tokens padded;
  for (Tokens &each : sentences) {
    each.resize(longest);
    padded.insert(padded.end(), each.begin(), each.end());
  }

  emc::Device device;
  const emc::Model model(device, words[1]);
  const emc::Array ids = emc::Array(device, padded, {sentences.size(), longest});
  const emc::Array mask = emc::evaluate("minimum(ids, 1)", {{"ids", ids}});
  const auto outputs = model.run({{"input_ids", ids}, {"attention_mask", mask}, {"token_type_ids", ids * 0}});
  const emc::Array sums = emc::evaluate("sum(where(mask[..., None], states, 0), 1)",
                                        {{"states", outputs.at("last_hidden_state")}, {"mask", mask}});
  const emc::Array vectors = emc::evaluate("x / sqrt(sum(x * x, 1, keepdims=True))", {{"x", sums}});
  const auto similarities = emc::evaluate("x[1:] @ x[0]", {{"x", vectors}}).to_vector<float>();
  for (std::size_t n = 0; n < similarities.size(); n++) std::cout << similarities[n] << '\t' << words[n + 4] << '\n';
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
