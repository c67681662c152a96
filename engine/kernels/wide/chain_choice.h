#ifndef INFERRY_ENGINE_KERNELS_WIDE_CHAIN_CHOICE_H_
#define INFERRY_ENGINE_KERNELS_WIDE_CHAIN_CHOICE_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "engine/kernels/wide/row_graph.h"

namespace inferry {

// Stages that run together, a band of rows at a time, so that what one writes is still in a core's
// cache when the next reads it.
struct Chain {
  int first;
  int end;
  int64_t bands;  // Of an item.
};

inline constexpr int kLongestChain = 16;

// Whether nothing outside the chain uses the stage's memory, so that a band of it is enough.
inline bool StaysInside(const RowStage& stage, const Chain& chain) {
  return stage.first_user >= chain.first && stage.last_user < chain.end;
}

// The chains that save the most time by a rough model, in order.
std::vector<Chain> ChooseChains(absl::Span<const RowStage> stages, int64_t items, int64_t cores,
                                int64_t cache_bytes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WIDE_CHAIN_CHOICE_H_
