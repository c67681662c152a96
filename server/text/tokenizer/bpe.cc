// Byte-pair encoding: merges the neighbours of the lowest rank first.

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>
#include <utility>

#include "absl/strings/str_split.h"
#include "engine/base/json.h"
#include "server/text/tokenizer/subword_model.h"

namespace inferry {
namespace {

struct Bpe final : SubwordModel {
  struct Merge {
    int rank;
    int id;
  };

  void Split(std::u32string_view word, std::vector<Subword>& pieces) const override {
    if (const int id = ignores_merges ? vocabulary.Find(word) : Trie::kNone; id != Trie::kNone)
      return pieces.push_back({id, {0, static_cast<uint32_t>(word.size())}});
    std::vector<Subword> symbols = Characters(word);
    const int count = static_cast<int>(symbols.size());
    std::vector<int> previous(count);
    std::vector<int> next(count);
    using Candidate = std::pair<int, int>;  // A rank, and the position of the left symbol.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto merge_at = [&](int left) -> const Merge* {
      if (left < 0 || next[left] >= count) return nullptr;
      const auto found = merges.find({symbols[left].id, symbols[next[left]].id});
      return found == merges.end() ? nullptr : &found->second;
    };
    const auto propose = [&](int left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (int i = 0; i < count; ++i) {
      previous[i] = i - 1;
      next[i] = i + 1;
      propose(i);
    }
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      const int right = next[left];
      symbols[left] = {
          merge->id,
          {symbols[left].range.begin, std::max(symbols[left].range.end, symbols[right].range.end)}};
      next[left] = std::exchange(next[right], count);
      if (next[left] < count) previous[next[left]] = left;
      propose(previous[left]);
      propose(left);
    }
    for (int i = 0; i < count; i = next[i]) pieces.push_back(symbols[i]);
  }

  std::vector<Subword> Characters(std::u32string_view word) const {
    std::vector<Subword> symbols;
    // As in Hugging Face's library, an unknown waits for the next piece that is not spelled in
    // bytes.
    std::optional<Subword> waiting;
    const auto flush = [&] {
      if (waiting) symbols.push_back(*std::exchange(waiting, std::nullopt));
    };
    for (uint32_t i = 0; i < word.size(); ++i) {
      const std::u32string key =
          (i > 0 ? prefix : U"") + word[i] + (i + 1 == word.size() ? suffix : U"");
      if (const int id = vocabulary.Find(key); id != Trie::kNone) {
        flush();
        symbols.push_back({id, {i, i + 1}});
      } else if (!(falls_back_to_bytes && SpellInBytes(vocabulary, word, {i, i + 1}, symbols)) &&
                 unknown != Trie::kNone) {
        if (!fuses_unknowns) flush();
        waiting = {unknown, {waiting ? waiting->range.begin : i, i + 1}};
      }
    }
    flush();
    return symbols;
  }

  Trie vocabulary;
  absl::flat_hash_map<std::pair<int, int>, Merge> merges;
  std::u32string prefix;
  std::u32string suffix;
  int unknown = Trie::kNone;
  bool fuses_unknowns = false;
  bool falls_back_to_bytes = false;
  bool ignores_merges = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SubwordModel>> ReadBpe(const nlohmann::json& config) {
  auto model = std::make_unique<Bpe>();
  const auto text_of = [&](const char* key) {
    return ToUtf32(MemberOr<std::string>(config, key, ""));
  };
  for (const auto& [piece, id] : config.at("vocab").items())
    model->vocabulary.Insert(ToUtf32(piece), IntegerOf(id));
  model->prefix = text_of("continuing_subword_prefix");
  model->suffix = text_of("end_of_word_suffix");
  model->unknown = model->vocabulary.Find(text_of("unk_token"));
  model->fuses_unknowns = MemberOr(config, "fuse_unk", false);
  model->falls_back_to_bytes = MemberOr(config, "byte_fallback", false);
  model->ignores_merges = MemberOr(config, "ignore_merges", false);
  int rank = 0;
  for (const nlohmann::json& merge : config.at("merges")) {
    using Pair = std::pair<std::string, std::string>;
    const Pair pair =
        merge.is_string() ? Pair(absl::StrSplit(merge.get<std::string>(), ' ')) : merge.get<Pair>();
    const std::u32string left = ToUtf32(pair.first);
    const std::u32string right = ToUtf32(pair.second);
    const std::pair ids(model->vocabulary.Find(left), model->vocabulary.Find(right));
    const int joined =
        model->vocabulary.Find(left + right.substr(std::min(model->prefix.size(), right.size())));
    if (std::min({ids.first, ids.second, joined}) < 0)
      return InvalidArgument("the merge of ", Quoted(pair.first), " and ", Quoted(pair.second),
                             " is not in the vocabulary");
    model->merges[ids] = {rank++, joined};
  }
  return model;
}

}  // namespace inferry
