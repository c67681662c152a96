#ifndef INFERRY_SERVER_TEXT_TOKENIZER_CHARACTER_MAP_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_CHARACTER_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/text/tokenizer/aligned_text.h"

namespace inferry {

// SentencePiece's precompiled normalizer: a double-array trie from strings to their replacements.
class CharacterMap {
 public:
  static absl::StatusOr<CharacterMap> Parse(absl::string_view base64);

  AlignedText Apply(const AlignedText& text) const;

 private:
  // The replacement for the shortest key that starts `bytes`.
  std::optional<absl::string_view> Find(absl::string_view bytes) const;

  std::vector<uint32_t> units_;
  std::string replacements_;  // Each ends in a NUL.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_CHARACTER_MAP_H_
