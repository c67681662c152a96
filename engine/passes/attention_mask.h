#ifndef INFERRY_ENGINE_PASSES_ATTENTION_MASK_H_
#define INFERRY_ENGINE_PASSES_ATTENTION_MASK_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/passes/matcher.h"

namespace inferry {

// Rewrites attention masks as Attention's last inputs. Exporters broadcast a mask to queries by
// keys, which takes memory with the square of the length. Padding, causal and sliding-window masks
// need only a vector for the queries and one for the keys.
class MaskWriter {
 public:
  struct Mask {
    std::vector<ValueId> inputs;
    float fill = 0;
  };

  // where(condition, ..., fill), or with `hides` where(condition, fill, ...).
  struct Selection {
    ValueId condition;
    bool hides;
    ValueId fill;
  };

  MaskWriter(Graph& graph, const Matcher& matcher) : graph_(graph), matcher_(matcher) {}

  // The parts of a Select between a tensor and a constant fill, and that tensor. `largest_fill`
  // tells the two apart.
  std::optional<std::pair<Selection, ValueId>> Selected(const Node* node, float largest_fill) const;

  // For `added` to the scores, after `selection` on them. Broadcasts are dropped only with
  // `may_shrink`, which says that the mask does not enlarge the result.
  absl::StatusOr<Mask> Write(std::optional<ValueId> added, std::optional<Selection> selection,
                             bool may_shrink);

 private:
  // A condition, or with `is_negated` its opposite.
  struct Term {
    ValueId id;
    bool is_negated;

    auto operator<=>(const Term&) const = default;
  };

  absl::StatusOr<ValueId> Apply(const ScalarFunction& function, const std::vector<ValueId>& inputs,
                                DType dtype);
  ValueId Integer(int32_t number);

  absl::StatusOr<ValueId> Unbroadcast(ValueId id, int depth);
  void SplitConjunction(Term term, int depth, std::vector<Term>& terms) const;
  bool IsPosition(ValueId id, int depth) const;
  // The keys' positions and the queries' bounds, or nothing if the condition has another form.
  absl::StatusOr<std::vector<ValueId>> Bounds(Term is_seen);

  Graph& graph_;
  const Matcher& matcher_;
  // Layers share a mask, so each is rewritten once.
  std::map<ValueId, ValueId> unbroadcast_;
  std::map<Term, std::vector<ValueId>> bounds_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_ATTENTION_MASK_H_
