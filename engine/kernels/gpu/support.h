#ifndef INFERRY_ENGINE_KERNELS_GPU_SUPPORT_H_
#define INFERRY_ENGINE_KERNELS_GPU_SUPPORT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

// What the operators' kernels need for their grid form. Macros are added only for that family.

// HAS_IMAGES, and IS_ALIGNED if each of these numbers of channels is a known multiple of four.
void AddSliceMacros(const ProgramBuilder& program, const Graph& graph, const Node& node,
                    const Shape& channels, Macros& macros);

// USES_LONG, for a kernel that computes with these tensors. Fails if their numbers do not fit the
// device's.
absl::Status AddIntegerMacros(const ProgramBuilder& program, const Graph& graph,
                              const std::vector<ValueId>& inputs,
                              const std::vector<ValueId>& outputs, Macros& macros);

// WORD, for a kernel that only moves elements. Gives the bytes in a unit's four words.
int64_t AddWordMacro(const ProgramBuilder& program, DType dtype, Macros& macros);

// For a GROUP_KERNEL. Intel's sub-groups are as small as they can be, but at least `team`.
void AddGroupMacros(const GpuTarget& target, Macros& macros, int64_t team = 1);

// The work-items that share a line in lines.cl, if not one.
inline constexpr int64_t kTeam = 16;
// Whether the device can run such teams, and lines of this length keep them busy.
bool HasTeamsFor(const ProgramBuilder& program, int64_t length);
void AddTeamMacros(const ProgramBuilder& program, int64_t team, Macros& macros);

struct FoldShape {
  // A work-item takes no more members than this, since llvmpipe ends loops after 65,535 turns in
  // all and a GPU has few other ways to fill its cores.
  static constexpr int64_t kUsualShare = 64;

  int64_t results;
  int64_t members;  // Of each.
  int64_t member_cost = 2;
  size_t partial_bytes = 16;  // What a work-item passes on.
  bool by_part = false;
  int64_t first_share = kUsualShare;
  size_t scratch_start = 0;  // What lies before it belongs to others.
};

// The stages of fold.cl. Each has the variant and the arguments of `step`, after a Fold.
std::vector<Step> FoldInStages(const Step& step, const FoldShape& shape);

// The same, but the last stage leaves its results in scratch memory too. One more step with
// `units`, and with no parts, finds them there.
std::vector<Step> FoldAndApply(const Step& step, const FoldShape& shape, int64_t units);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GPU_SUPPORT_H_
