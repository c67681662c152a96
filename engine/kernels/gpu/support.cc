#include "engine/kernels/gpu/support.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "engine/memory/images.h"

namespace inferry {
namespace {

struct Stage {
  size_t from;
  size_t to;
  int64_t count;
  int64_t parts;
  bool is_first;
};

Step WithFold(Step step, const FoldShape& shape, const Stage& stage) {
  step.arguments.insert(step.arguments.begin(),
                        {ScratchArgument(), static_cast<int64_t>(stage.from),
                         static_cast<int64_t>(stage.to), shape.results, stage.count, stage.parts,
                         int64_t{stage.is_first ? 1 : 0}, int64_t{shape.by_part ? 1 : 0}});
  return step;
}

// Leaves the last stage in `stage`.
std::vector<Step> Stages(const Step& step, const FoldShape& shape, Stage& stage) {
  std::vector<Step> steps;
  stage = {0, shape.scratch_start, shape.members, 0, true};
  while (true) {
    const int64_t share = stage.is_first ? shape.first_share : FoldShape::kUsualShare;
    stage.parts = std::max<int64_t>(CeilDiv(stage.count, share), 1);
    Step& next = steps.emplace_back(WithFold(step, shape, stage));
    next.units = shape.results * stage.parts;
    next.unit_cost = CeilDiv(stage.count, stage.parts) * shape.member_cost;
    if (stage.parts == 1) return steps;
    next.scratch_bytes = RoundUp(stage.to + next.units * shape.partial_bytes, kTensorAlignment);
    stage = {stage.to, next.scratch_bytes, stage.parts, 0, false};
  }
}

}  // namespace

void AddSliceMacros(const ProgramBuilder& program, const Graph& graph, const Node& node,
                    const Shape& channels, Macros& macros) {
  if (!program.gpu()) return;
  if (program.gpu()->uses_images && TakesImages(graph, node)) macros["HAS_IMAGES"] = "1";
  if (std::ranges::all_of(channels, [](int64_t count) { return count % GpuTarget::kLanes == 0; }))
    macros["IS_ALIGNED"] = "1";
}

absl::Status AddIntegerMacros(const ProgramBuilder& program, const Graph& graph,
                              const std::vector<ValueId>& inputs,
                              const std::vector<ValueId>& outputs, Macros& macros) {
  if (!program.gpu()) return absl::OkStatus();
  for (const auto* ids : {&inputs, &outputs}) {
    for (const ValueId id : *ids) {
      const Value& value = graph.values[id];
      if (!value.type().is_integer() || value.dtype == DType::kBool) continue;
      // Narrower types need it only for sums that overflow, and for floats out of their range.
      if (program.gpu()->has_int64 && SizeOf(value.dtype) > 1) macros["USES_LONG"] = "1";
      if (program.gpu()->has_int64 || (SizeOf(value.dtype) < 8 && value.dtype != DType::kUint32))
        continue;
      return absl::UnimplementedError(absl::StrCat("it computes with the ", NameOf(value.dtype),
                                                   " tensor ", Quoted(value.name),
                                                   ", and the device has no 64-bit integers"));
    }
  }
  return absl::OkStatus();
}

int64_t AddWordMacro(const ProgramBuilder& program, DType dtype, Macros& macros) {
  const int64_t bytes = std::min<int64_t>(SizeOf(dtype), 4);
  if (program.gpu()) macros["WORD"] = bytes == 1 ? "uchar" : bytes == 2 ? "ushort" : "int";
  return GpuTarget::kLanes * bytes;
}

void AddGroupMacros(const GpuTarget& target, Macros& macros, int64_t team) {
  macros["GROUP_SIZE"] = absl::StrCat(target.group_size);
  if (target.smallest_sub_group > 0)
    macros["INTEL_SUB_GROUP"] = absl::StrCat(std::max<int64_t>(target.smallest_sub_group, team));
}

bool HasTeamsFor(const ProgramBuilder& program, int64_t length) {
  constexpr int64_t kWarp = 32;
  const std::optional<GpuTarget>& gpu = program.gpu();
  return gpu && gpu->group_size % kWarp == 0 && length >= kTeam * GpuTarget::kLanes &&
         gpu->group_size * sizeof(float) < gpu->local_memory_bytes;
}

void AddTeamMacros(const ProgramBuilder& program, int64_t team, Macros& macros) {
  const std::optional<GpuTarget>& gpu = program.gpu();
  if (!gpu) return;
  macros["TEAM"] = absl::StrCat(team);
  if (team == 1) return;
  AddGroupMacros(*gpu, macros, team);
  macros["USES_PTX"] = gpu->compute_capability > 0 ? "1" : "0";
}

std::vector<Step> FoldInStages(const Step& step, const FoldShape& shape) {
  Stage last{};
  return Stages(step, shape, last);
}

std::vector<Step> FoldAndApply(const Step& step, const FoldShape& shape, int64_t units) {
  Stage last{};
  std::vector<Step> steps = Stages(step, shape, last);
  steps.back().scratch_bytes = last.to + shape.results * shape.partial_bytes;
  Step& applying = steps.emplace_back(WithFold(step, shape, {.from = last.to}));
  applying.units = units;
  applying.unit_cost = shape.member_cost;
  return steps;
}

}  // namespace inferry
