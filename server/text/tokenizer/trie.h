#ifndef INFERRY_SERVER_TEXT_TOKENIZER_TRIE_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_TRIE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace inferry {

// Maps strings to token ids, and finds the ones that start a text.
class Trie {
 public:
  static constexpr int kNone = -1;
  // No search goes further, which keeps a tokenizer's time linear in its text.
  static constexpr size_t kLongestKey = 1024;

  void Insert(std::u32string_view key, int id) {
    if (key.size() > kLongestKey) return;
    uint32_t node = 0;
    for (const char32_t code : key) {
      const auto [edge, is_new] = edges_.try_emplace(EdgeOf(node, code), ids_.size());
      if (is_new) ids_.push_back(kNone);
      node = edge->second;
    }
    ids_[node] = id;
  }

  // Calls `visit(length, id)` for each key that `text` starts with, the shortest first.
  template <typename Visit>
  void ForEachPrefix(std::u32string_view text, Visit visit) const {
    uint32_t node = 0;
    for (size_t i = 0; i < text.size(); ++i) {
      const auto edge = edges_.find(EdgeOf(node, text[i]));
      if (edge == edges_.end()) return;
      node = edge->second;
      if (ids_[node] != kNone) visit(i + 1, ids_[node]);
    }
  }

  struct Match {
    size_t length = 0;
    int id = kNone;
  };
  Match LongestPrefix(std::u32string_view text) const {
    Match match;
    ForEachPrefix(text, [&](size_t length, int id) { match = {length, id}; });
    return match;
  }
  int Find(std::u32string_view key) const {
    const Match match = LongestPrefix(key);
    return match.length == key.size() ? match.id : kNone;
  }

 private:
  static uint64_t EdgeOf(uint32_t node, char32_t code) { return uint64_t{node} << 32 | code; }

  absl::flat_hash_map<uint64_t, uint32_t> edges_;
  std::vector<int> ids_ = {kNone};  // By node.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_TRIE_H_
