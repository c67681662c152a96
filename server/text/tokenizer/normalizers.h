#ifndef INFERRY_SERVER_TEXT_TOKENIZER_NORMALIZERS_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_NORMALIZERS_H_

#include <functional>
#include <vector>

#include "engine/base/json.h"
#include "server/text/tokenizer/aligned_text.h"

namespace inferry {

using Normalizer = std::function<AlignedText(const AlignedText&)>;

// Appends the steps of a `normalizer` of tokenizer.json, which may be null. Throws on a missing
// key.
absl::Status ReadNormalizers(const nlohmann::json& config, std::vector<Normalizer>& steps);

AlignedText ToLowerCase(const AlignedText& text);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_NORMALIZERS_H_
