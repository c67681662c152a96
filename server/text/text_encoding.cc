#include "server/text/text_encoding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "engine/base/encoder_recipe.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"
#include "server/text/tokenizer/normalizers.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<TextToken>> Tokenize(const TextConfig& config, absl::string_view text) {
  if (!config.lowers_case) return config.tokenizer->Encode(text);
  return config.tokenizer->Encode(ToUtf8(ToLowerCase(AlignedText::FromUtf8(text)).chars));
}

// Each token's weight in a sum, or its bias in a maximum. The first `skipped` do not count.
std::vector<double> PoolingNumbers(const std::string& mode, size_t skipped, size_t count) {
  constexpr double kHidden = -6e4;  // It fits FP16.
  std::vector<double> numbers(count, 0);
  const auto kept = absl::MakeSpan(numbers).subspan(skipped);
  if (mode == "max") {
    std::fill_n(numbers.begin(), skipped, kHidden);
  } else if (mode == "cls" || mode == "lasttoken") {
    (mode == "cls" ? kept.front() : kept.back()) = 1;
  } else {
    for (size_t i = skipped; i < count; ++i)
      numbers[i] = mode == "weightedmean" ? static_cast<double>(i + 1) : 1;
    const double sum = std::accumulate(kept.begin(), kept.end(), 0.0);
    for (double& number : kept) number /= mode == "mean_sqrt_len_tokens" ? std::sqrt(sum) : sum;
  }
  return numbers;
}

}  // namespace

absl::StatusOr<std::string> FindPrompt(const TextConfig& config, absl::string_view name) {
  if (name.empty()) return config.default_prompt;
  if (const auto found = config.prompts.find(std::string(name)); found != config.prompts.end())
    return found->second;
  const auto quote = [](std::string* text, const auto& prompt) { *text += Quoted(prompt.first); };
  return InvalidArgument("there is no prompt ", Quoted(name),
                         config.prompts.empty() ? ", nor any other" : "; the prompts are ",
                         absl::StrJoin(config.prompts, ", ", quote).substr(0, 1000));
}

absl::StatusOr<EncodedText> EncodeText(const TextConfig& config, const TextOptions& options,
                                       absl::string_view first,
                                       std::optional<absl::string_view> second) {
  using Tokens = std::vector<TextToken>;
  ASSIGN_OR_RETURN(Tokens tokens, Tokenize(config, absl::StrCat(options.prompt, first)));
  ASSIGN_OR_RETURN(Tokens others, Tokenize(config, second.value_or("")));
  const Tokens none;
  const size_t fixed = config.tokenizer->Assemble(none, second ? &none : nullptr).size();
  const size_t count = fixed + tokens.size() + others.size();
  if (count > config.max_tokens && !options.truncates)
    return InvalidArgument("it has ", count, " tokens and the model takes ", config.max_tokens,
                           "; shorten it, or let truncate be true");
  EncodedText result;
  result.is_truncated = TruncateTokens(config.max_tokens - std::min(fixed, config.max_tokens),
                                       options.keeps_end, tokens, second ? &others : nullptr);
  result.tokens = config.tokenizer->Assemble(tokens, second ? &others : nullptr);
  if (result.tokens.empty()) return InvalidArgument("it has no tokens");
  if (config.pools_prompt || options.prompt.empty()) return result;
  ASSIGN_OR_RETURN(const Tokens prompt, Tokenize(config, options.prompt));
  const Tokens alone = config.tokenizer->Assemble(prompt, nullptr);
  result.prompt_tokens = std::min(alone.size() - (!alone.empty() && !alone.back().origin ? 1 : 0),
                                  result.tokens.size() - 1);
  return result;
}

absl::Status CheckTextInputs(const Signature& signature) {
  constexpr const char* kKnown[] = {kTokenIds, kTokenTypes, kAttentionMask, kTokenOffsets,
                                    kPositionRows};
  for (const TensorSpec& input : signature.required_inputs()) {
    if ((std::ranges::count(kKnown, input.name) == 0 && !input.name.starts_with(kPoolingPrefix)) ||
        Rank(input.shape) != 2 || input.shape[1] != kDynamic)
      return absl::UnimplementedError(absl::StrCat("its input ", Quoted(input.name), " of shape ",
                                                   ToString(input.shape),
                                                   " cannot be made from text of any length"));
  }
  return absl::OkStatus();
}

std::vector<InferTensor> ModelInputs(const TextConfig& config, const Signature& signature,
                                     const EncodedText& text) {
  const std::vector<TextToken>& tokens = text.tokens;
  std::vector<InferTensor> inputs;
  for (const TensorSpec& input : signature.required_inputs()) {
    std::vector<double> values(tokens.size(), 1);
    if (size_t pooling = 0;
        absl::SimpleAtoi(absl::StripPrefix(input.name, kPoolingPrefix), &pooling) &&
        pooling < config.pooling.size()) {
      values = PoolingNumbers(config.pooling[pooling], text.prompt_tokens, tokens.size());
    } else if (input.name == kTokenIds || input.name == kTokenTypes) {
      std::ranges::transform(tokens, values.begin(),
                             input.name == kTokenIds ? &TextToken::id : &TextToken::type);
    } else if (input.name == kPositionRows && config.padding_id) {
      int position = *config.padding_id;
      std::ranges::transform(tokens, values.begin(), [&](const TextToken& token) {
        return token.id == config.padding_id ? token.id : ++position;
      });
    } else if (input.name != kAttentionMask) {
      std::iota(values.begin(), values.end(), 0);
    }
    inputs.push_back(
        InferTensor::Of(input.name, FromDoubles(input.dtype, {1, std::ssize(values)}, values)));
  }
  return inputs;
}

}  // namespace inferry
