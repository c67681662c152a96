#ifndef INFERRY_SERVER_TEXT_TOKENIZER_PRE_TOKENIZERS_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_PRE_TOKENIZERS_H_

#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/base/json.h"
#include "server/text/tokenizer/aligned_text.h"

namespace inferry {

using WordSink = absl::FunctionRef<void(const AlignedText&)>;
// Cuts a text into words, none of them empty.
using PreTokenizer = std::function<void(const AlignedText&, WordSink)>;

// Appends the steps of a `pre_tokenizer` of tokenizer.json, which may be null. Throws on a missing
// key.
absl::Status ReadPreTokenizers(const nlohmann::json& config, std::vector<PreTokenizer>& steps);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_PRE_TOKENIZERS_H_
