// WordPiece: the longest piece first.

#include "engine/base/json.h"
#include "server/text/tokenizer/subword_model.h"

namespace inferry {
namespace {

struct WordPiece final : SubwordModel {
  void Split(std::u32string_view word, std::vector<Subword>& pieces) const override {
    const size_t count = pieces.size();
    for (uint32_t at = 0; at < word.size(); at = pieces.back().range.end) {
      const auto [length, id] = (at == 0 ? first : later).LongestPrefix(word.substr(at));
      if (length == 0 || word.size() > longest_word) {
        pieces.resize(count);
        return pieces.push_back({unknown, {0, static_cast<uint32_t>(word.size())}});
      }
      pieces.push_back({id, {at, static_cast<uint32_t>(at + length)}});
    }
  }

  Trie first;
  Trie later;  // Without the prefix that marks them.
  int unknown = 0;
  size_t longest_word = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SubwordModel>> ReadWordPiece(const nlohmann::json& config) {
  auto model = std::make_unique<WordPiece>();
  const std::u32string prefix = ToUtf32(config.at("continuing_subword_prefix").get<std::string>());
  for (const auto& [piece, id] : config.at("vocab").items()) {
    const std::u32string chars = ToUtf32(piece);
    model->first.Insert(chars, IntegerOf(id));
    if (chars.starts_with(prefix)) model->later.Insert(chars.substr(prefix.size()), IntegerOf(id));
  }
  model->unknown = model->first.Find(ToUtf32(config.at("unk_token").get<std::string>()));
  if (model->unknown == Trie::kNone) return InvalidArgument("unk_token is not in the vocabulary");
  model->longest_word = IntegerOf<size_t>(config.at("max_input_chars_per_word"));
  return model;
}

}  // namespace inferry
