#ifndef INFERRY_SERVER_TEXT_TEXT_ENCODING_H_
#define INFERRY_SERVER_TEXT_TEXT_ENCODING_H_

#include <optional>
#include <vector>

#include "engine/tensor/signature.h"
#include "server/servable/infer_tensor.h"
#include "server/text/text_config.h"

namespace inferry {

inline constexpr size_t kLongestText = size_t{4} << 20;

struct TextOptions {
  std::string prompt;
  bool truncates = true;
  bool keeps_end = false;  // Truncation cuts the start.
};

struct EncodedText {
  std::vector<TextToken> tokens;
  size_t prompt_tokens = 0;  // With the template's tokens before them.
  bool is_truncated = false;
};

// The prompt of this name, or the folder's default for an empty name.
absl::StatusOr<std::string> FindPrompt(const TextConfig& config, absl::string_view name);

// The tokens of a text or a pair, within the model's limit.
absl::StatusOr<EncodedText> EncodeText(const TextConfig& config, const TextOptions& options,
                                       absl::string_view first,
                                       std::optional<absl::string_view> second);

// Refuses a model with an input that ModelInputs cannot fill.
absl::Status CheckTextInputs(const Signature& signature);
// One row for each of the model's inputs.
std::vector<InferTensor> ModelInputs(const TextConfig& config, const Signature& signature,
                                     const EncodedText& text);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TEXT_ENCODING_H_
