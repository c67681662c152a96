#include "server/text/tokenizer/added_tokens.h"

#include <algorithm>
#include <utility>

namespace inferry {

void AddedTokens::Split(const AlignedText& text,
                        absl::FunctionRef<void(const AlignedText&)> on_text,
                        absl::FunctionRef<void(const Token&, TextRange origin)> on_token) const {
  const std::u32string_view chars = text.chars;
  size_t done = 0;
  for (size_t at = 0; at < chars.size() && !tokens_.empty();) {
    const auto [length, position] = contents_.LongestPrefix(chars.substr(at));
    size_t begin = std::exchange(at, at + std::max<size_t>(length, 1));
    if (length == 0) continue;
    const Token& token = tokens_[position];
    if (token.needs_word_edges && ((begin > 0 && IsWordCharacter(chars[begin - 1])) ||
                                   (at < chars.size() && IsWordCharacter(chars[at]))))
      continue;
    while (token.takes_space_before && begin > done && IsWhiteSpace(chars[begin - 1])) --begin;
    while (token.takes_space_after && at < chars.size() && IsWhiteSpace(chars[at])) ++at;
    if (begin > done) on_text(text.Slice(done, begin));
    on_token(token, text.OriginOf(begin, done = at));
  }
  if (done < chars.size()) done == 0 ? on_text(text) : on_text(text.Slice(done, chars.size()));
}

}  // namespace inferry
