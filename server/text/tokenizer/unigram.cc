// Unigram: the pieces with the best sum of scores.

#include <algorithm>
#include <limits>

#include "server/text/tokenizer/subword_model.h"

namespace inferry {
namespace {

struct Unigram final : SubwordModel {
  void Split(std::u32string_view word, std::vector<Subword>& pieces) const override {
    // The best path to each position, by its last piece.
    struct Path {
      double score = 0;
      uint32_t start = 0;
      int id = Trie::kNone;
    };
    std::vector<Path> best(word.size() + 1);
    for (uint32_t at = 0; at < word.size(); ++at) {
      const auto offer = [&](size_t length, int id, double score) {
        Path& path = best[at + length];
        if (path.id == Trie::kNone || best[at].score + score > path.score)
          path = {best[at].score + score, at, id};
      };
      bool is_known = false;
      vocabulary.ForEachPrefix(word.substr(at), [&](size_t length, int id) {
        offer(length, id, scores[id]);
        is_known |= length == 1;
      });
      if (!is_known) offer(1, unknown, unknown_score);
    }
    std::vector<Subword> reversed;
    for (auto end = static_cast<uint32_t>(word.size()); end > 0; end = best[end].start) {
      const bool fuses =
          best[end].id == unknown && !reversed.empty() && reversed.back().id == unknown;
      if (!fuses) reversed.push_back({best[end].id, {0, end}});
      reversed.back().range.begin = best[end].start;
    }
    for (auto piece = reversed.rbegin(); piece != reversed.rend(); ++piece) {
      if (piece->id != unknown || !falls_back_to_bytes ||
          !SpellInBytes(vocabulary, word, piece->range, pieces))
        pieces.push_back(*piece);
    }
  }

  Trie vocabulary;
  std::vector<double> scores;  // By id.
  int unknown = 0;
  double unknown_score = 0;
  bool falls_back_to_bytes = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SubwordModel>> ReadUnigram(const nlohmann::json& config) {
  constexpr double kUnknownPenalty = 10;
  auto model = std::make_unique<Unigram>();
  for (const nlohmann::json& entry : config.at("vocab")) {
    model->vocabulary.Insert(ToUtf32(entry.at(0).get<std::string>()),
                             static_cast<int>(model->scores.size()));
    model->scores.push_back(entry.at(1));
  }
  model->unknown = MemberOr(config, "unk_id", -1);
  if (model->unknown < 0 || model->unknown >= std::ssize(model->scores))
    return InvalidArgument("unk_id is not in the vocabulary");
  model->unknown_score = std::ranges::min(model->scores) - kUnknownPenalty;
  model->falls_back_to_bytes = MemberOr(config, "byte_fallback", false);
  return model;
}

}  // namespace inferry
