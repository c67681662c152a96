#ifndef INFERRY_SERVER_TEXT_TOKENIZER_SUBWORD_MODEL_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_SUBWORD_MODEL_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "engine/base/json.h"
#include "server/text/tokenizer/aligned_text.h"
#include "server/text/tokenizer/trie.h"

namespace inferry {

struct Subword {
  int id;
  TextRange range;  // Of the word's characters. It is not empty.
};

// Cuts one word into pieces of the vocabulary. Thread-safe.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;
  virtual void Split(std::u32string_view word, std::vector<Subword>& pieces) const = 0;

 protected:
  // Appends the tokens <0x00> to <0xFF> for the range's bytes. Returns false if one is missing.
  static bool SpellInBytes(const Trie& vocabulary, std::u32string_view word, TextRange range,
                           std::vector<Subword>& pieces) {
    const size_t count = pieces.size();
    for (const uint8_t byte : ToUtf8(word.substr(range.begin, range.end - range.begin))) {
      pieces.push_back({vocabulary.Find(ToUtf32(absl::StrFormat("<0x%02X>", byte))), range});
      if (pieces.back().id != Trie::kNone) continue;
      pieces.resize(count);
      return false;
    }
    return true;
  }
};

// Each takes the `model` of tokenizer.json, and throws on a missing key.
absl::StatusOr<std::unique_ptr<SubwordModel>> ReadWordPiece(const nlohmann::json& config);
absl::StatusOr<std::unique_ptr<SubwordModel>> ReadBpe(const nlohmann::json& config);
absl::StatusOr<std::unique_ptr<SubwordModel>> ReadUnigram(const nlohmann::json& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_SUBWORD_MODEL_H_
