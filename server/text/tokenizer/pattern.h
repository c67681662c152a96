#ifndef INFERRY_SERVER_TEXT_TOKENIZER_PATTERN_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_PATTERN_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "server/text/tokenizer/aligned_text.h"

namespace inferry {

// Returns the matches in a text, in order. None is empty.
using TextPattern = std::function<std::vector<TextRange>(std::u32string_view)>;

absl::StatusOr<TextPattern> RegexPattern(absl::string_view expression);
// Each character for which `test` holds is a match.
TextPattern CharacterPattern(const std::function<bool(char32_t)>& test);
// From {"String": ...} or {"Regex": ...}.
absl::StatusOr<TextPattern> ReadPattern(const nlohmann::json& pattern);

// The error for a part of tokenizer.json, such as a "normalizer", of a type that is not known.
absl::Status UnknownPart(const char* part, absl::string_view type);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_PATTERN_H_
