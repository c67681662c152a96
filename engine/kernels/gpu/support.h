#ifndef INFERRY_ENGINE_KERNELS_GPU_SUPPORT_H_
#define INFERRY_ENGINE_KERNELS_GPU_SUPPORT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

// GPU helpers for the shared kernels. Macros are added only for the GPU backend.

// HAS_IMAGES, and IS_ALIGNED if each of these numbers of channels is a known multiple of four.
void AddSliceMacros(const ProgramBuilder& program, const Graph& graph, const Node& node,
                    const Shape& channels, Macros& macros);

// USES_LONG, for a kernel that computes with these tensors. Fails if they need 64-bit integers and
// the device has none.
absl::Status AddIntegerMacros(const ProgramBuilder& program, const Graph& graph,
                              const std::vector<ValueId>& inputs,
                              const std::vector<ValueId>& outputs, Macros& macros);

// WORD, for a kernel that only moves elements. Returns the bytes in a unit's four words.
int64_t AddWordMacro(const ProgramBuilder& program, DType dtype, Macros& macros);

// For a GROUP_KERNEL. Intel's sub-groups are as small as they can be, but at least `team`.
void AddGroupMacros(const GpuTarget& target, Macros& macros, int64_t team = 1);

// The size of a team: the work-items that share a line in lines.cl.
inline constexpr int64_t kTeam = 16;
// Whether the device can run such teams, and lines of this length keep them busy.
bool HasTeamsFor(const ProgramBuilder& program, int64_t length);
void AddTeamMacros(const ProgramBuilder& program, int64_t team, Macros& macros);

struct FoldShape {
  // The most members per work-item: llvmpipe ends loops after 65,535 iterations in all, and a GPU
  // needs many work-items to fill its cores.
  static constexpr int64_t kUsualShare = 64;

  int64_t results;
  int64_t members;  // Per result.
  int64_t member_cost = 2;
  size_t partial_bytes = 16;  // Of one partial result.
  bool by_part = false;
  int64_t first_share = kUsualShare;
  size_t scratch_start = 0;  // Scratch memory before this is taken.
};

// The stages of fold.cl. Each has the variant of `step`, and a Fold followed by its arguments.
std::vector<Step> FoldInStages(const Step& step, const FoldShape& shape);

// The same, but the last stage leaves its results in scratch memory too. One more step with
// `units`, and no parts, reads them.
std::vector<Step> FoldAndApply(const Step& step, const FoldShape& shape, int64_t units);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GPU_SUPPORT_H_
