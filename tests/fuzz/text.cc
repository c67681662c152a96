// The files of a Hugging Face folder. Each input is JSON, a NUL, and then a text or the weights.
#include <utility>

#include "absl/strings/str_split.h"
#include "engine/base/file.h"
#include "engine/session/model.h"
#include "server/text/tokenizer/tokenizer.h"
#include "tests/fuzz/targets.h"

namespace inferry::fuzz {
namespace {

std::pair<absl::string_view, absl::string_view> PartsOf(absl::string_view input) {
  return absl::StrSplit(input, absl::MaxSplits('\0', 1));
}

}  // namespace

bool FuzzTokenizer(absl::string_view input) {
  const auto [json, text] = PartsOf(input);
  const auto tokenizer = Tokenizer::Parse(json);
  if (!tokenizer.ok()) return false;
  auto tokens = (*tokenizer)->Encode(text);
  if (!tokens.ok()) return false;
  for (const TextToken& token : *tokens) Require(token.origin->end <= text.size());
  std::vector<TextToken> second = *tokens;
  TruncateTokens(7, text.size() % 2 == 0, *tokens, &second);
  Require(tokens->size() + second.size() <= 7);
  (*tokenizer)->Assemble(*tokens, &second);
  return true;
}

bool FuzzSafetensors(absl::string_view input) {
  const auto parts = PartsOf(input);
  const auto files = [&](const std::string& /*name*/) { return AsBytes(parts.second); };
  return LoadModel(AsBytes(parts.first), {.external_files = files}).ok();
}

}  // namespace inferry::fuzz
