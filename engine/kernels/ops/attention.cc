#include "engine/ops/attention.h"

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

// As in gpu/tiled_attention.cl.
constexpr int64_t kAcross = 8;
constexpr int64_t kKeysInTile = 32;
constexpr int64_t kVectorBytes = 16;

constexpr int64_t kKeysForWorkItem = 1024;

// As in cpu/attention.cl: the vectors of queries in a unit.
constexpr int64_t kCpuVectors = 3;

// A unit is a work-item, and `units` of them share a block of `queries`.
struct Sharing {
  int64_t queries;
  int64_t units;
  bool folds;
};

uint64_t LocalBytes(int64_t queries, int64_t depth, int64_t value_depth) {
  return ((queries + kKeysInTile) * (Slices(depth) | 1) +
          kKeysInTile * RoundUp(Slices(value_depth), kAcross) + queries * (9 + 2)) *
         kVectorBytes;
}

// Queries per work-item for the tiled kernel, then 0 for the untiled one.
std::vector<int64_t> GpuCandidates(const GpuTarget& target, int64_t depth, int64_t value_depth) {
  std::vector<int64_t> candidates;
  for (const int64_t rows : {4, 2, 1}) {
    // An Intel work-item has half the registers of other vendors'.
    if (target.vendor_id == kIntel && rows * CeilDiv(Slices(value_depth), kAcross) > 2 && rows > 1)
      continue;
    if (target.group_size % kAcross == 0 && LocalBytes(target.group_size / kAcross * rows, depth,
                                                       value_depth) < target.local_memory_bytes)
      candidates.push_back(rows);
  }
  candidates.push_back(0);
  return candidates;
}

std::vector<Step> PlanSteps(int variant, Sharing sharing, const Node& node,
                            const MemoryPlan& plan) {
  const Attention& op = *node.As<Attention>();
  const Attention::Layout layout = op.LayoutFor(Select(plan.shapes, node.inputs));
  std::vector<ValueId> tensors;
  tensors.reserve(Attention::kOutput + 1);
  for (int port = 0; port < Attention::kOutput; ++port)
    tensors.push_back(node.inputs[Attention::InputOf(port, node.inputs.size()).value_or(0)]);
  tensors.push_back(node.outputs[0]);
  Step step = {variant};
  Shape strides;
  for (const ValueId id : tensors) {
    step.arguments.emplace_back(TensorArgument{id});
    strides.push_back(ItemStride(plan, id));
  }
  StridedAxes matrices(tensors.size());
  matrices.Append(plan.items, strides);
  const size_t rows = layout.scores.size() - 2;
  for (size_t axis = 0; axis <= rows; ++axis) {
    for (size_t i = 0; i < tensors.size(); ++i) strides[i] = layout.strides[i][axis];
    if (axis < rows) matrices.Append(layout.scores[axis], strides);
  }
  matrices.AppendTo(step);
  const int64_t keys = layout.scores.back();
  step.arguments.insert(step.arguments.end(), strides.begin(), strides.end());
  step.arguments.insert(step.arguments.end(), layout.starts.begin(), layout.starts.end());
  step.arguments.insert(step.arguments.end(),
                        {layout.scores[rows], keys, layout.strides[Attention::kMask].back(),
                         layout.strides[Attention::kPositions].back(), op.scale, op.fill});
  step.units = matrices.count() * CeilDiv(layout.scores[rows], sharing.queries) * sharing.units;
  const int64_t key_cost = layout.depth + layout.value_depth;
  step.unit_cost = sharing.units > 1 ? keys * Slices(key_cost) * sharing.queries / sharing.units
                                     : keys * key_cost * (sharing.folds ? 1 : kCpuVectors);
  if (!sharing.folds) return {step};
  return FoldInStages(
      step, {.results = step.units,
             .members = keys,
             .member_cost = key_cost,
             .partial_bytes = static_cast<size_t>((Slices(layout.value_depth) + 1) * kVectorBytes),
             .first_share = kKeysForWorkItem});
}

}  // namespace

KernelOr CreateAttentionKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<Attention>();
  if (op == nullptr) return nullptr;
  std::vector<Shape> shapes;
  shapes.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) shapes.push_back(graph.values[id].shape);
  const int64_t depth = op->OperandShape(shapes, Attention::kQuery).back();
  const int64_t value_depth = op->OperandShape(shapes, Attention::kValue).back();
  Macros macros = TypeMacros(graph, node);
  macros.insert(
      {{"DEPTH", absl::StrCat(depth)},
       {"VALUE_DEPTH", absl::StrCat(value_depth)},
       {"ZEROES_NANS", op->zeroes_nans ? "1" : "0"},
       {"REPLACES_SCORES", op->replaces_scores ? "1" : "0"},
       {"HAS_MASK", Attention::InputOf(Attention::kMask, shapes.size()) ? "1" : "0"},
       {"HIDES_KEYS", Attention::InputOf(Attention::kPositions, shapes.size()) ? "1" : "0"}});
  Shape aligned = {depth, value_depth};
  for (size_t port = 0; port < op->views.size(); ++port) {
    const StridedView view =
        ViewThrough(op->views[port], shapes[port]).value_or(StridedView{{1}, {1}});
    aligned.insert(aligned.end(), view.strides.begin(), view.strides.end() - 1);
    aligned.push_back(view.start);
    aligned.push_back(shapes[port].empty() ? 1 : shapes[port].back());
  }
  AddSliceMacros(program, graph, node, aligned, macros);
  const std::optional<GpuTarget>& gpu = program.gpu();
  Sharing sharing = {gpu ? 1 : kCpuVectors * program.lanes(), 1, gpu.has_value()};
  const int64_t rows = gpu ? program.Choose(GpuCandidates(*gpu, depth, value_depth)) : 0;
  if (gpu && rows > 0) {
    sharing = {gpu->group_size / kAcross * rows, gpu->group_size, false};
    macros["ROWS"] = absl::StrCat(rows);
    AddGroupMacros(*gpu, macros);
  }
  if (!gpu) macros["ROWS"] = program.target().registers >= 32 ? "8" : "4";
  return MakeKernel(std::bind_front(
      PlanSteps, program.AddVariant(rows > 0 ? "tiled_attention" : "attention", macros), sharing));
}

}  // namespace inferry
