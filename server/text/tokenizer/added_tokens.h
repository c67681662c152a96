#ifndef INFERRY_SERVER_TEXT_TOKENIZER_ADDED_TOKENS_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_ADDED_TOKENS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/text/tokenizer/aligned_text.h"
#include "server/text/tokenizer/trie.h"

namespace inferry {

// Tokens that are cut out of a text whole, such as [SEP].
class AddedTokens {
 public:
  struct Token {
    int id;
    bool is_special;
    bool needs_word_edges;
    bool takes_space_before;
    bool takes_space_after;
  };

  void Add(std::u32string_view content, const Token& token) {
    contents_.Insert(content, static_cast<int>(tokens_.size()));
    tokens_.push_back(token);
  }

  // Calls `on_token` for the leftmost, longest matches, and `on_text` for what lies between them.
  void Split(const AlignedText& text, absl::FunctionRef<void(const AlignedText&)> on_text,
             absl::FunctionRef<void(const Token&, TextRange origin)> on_token) const;

 private:
  Trie contents_;  // To positions in `tokens_`.
  std::vector<Token> tokens_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_ADDED_TOKENS_H_
