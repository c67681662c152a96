#ifndef INFERRY_SERVER_TEXT_TOKENIZER_TOKENIZER_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_TOKENIZER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/text/tokenizer/aligned_text.h"

namespace inferry {

struct TextToken {
  int id = 0;
  int type = 0;  // Its segment in a pair.
  bool is_special = false;
  std::optional<TextRange> origin;  // Nullopt for one that the template adds.
};

// Hugging Face's tokenizer.json, without its truncation and padding. Thread-safe.
class Tokenizer {
 public:
  // The file is not trusted. A part of an unknown type is UNIMPLEMENTED, with its name.
  static absl::StatusOr<std::unique_ptr<Tokenizer>> Parse(absl::string_view json);
  // From BERT's vocab.txt, for a folder that has no tokenizer.json.
  static absl::StatusOr<std::unique_ptr<Tokenizer>> FromVocabulary(
      absl::string_view lines, absl::string_view tokenizer_config);
  virtual ~Tokenizer() = default;

  // Without the template's tokens. Takes time linear in the text.
  virtual absl::StatusOr<std::vector<TextToken>> Encode(absl::string_view text) const = 0;
  // The text of an added token, such as "[CLS]", or else nothing.
  virtual std::string AddedText(int id) const = 0;
  // Puts one text or a pair into the template, such as "[CLS] A [SEP] B [SEP]".
  virtual std::vector<TextToken> Assemble(const std::vector<TextToken>& first,
                                          const std::vector<TextToken>* second) const = 0;
};

// Cuts one text, or the longer of two, until they have `most` tokens together. Returns whether it
// did.
bool TruncateTokens(size_t most, bool keeps_end, std::vector<TextToken>& first,
                    std::vector<TextToken>* second);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_TOKENIZER_H_
