#ifndef INFERRY_ENGINE_MEMORY_MEMORY_PLAN_H_
#define INFERRY_ENGINE_MEMORY_MEMORY_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/memory/arena_planner.h"
#include "engine/memory/images.h"
#include "engine/memory/storage.h"
#include "engine/tensor/batch_layout.h"
#include "engine/tensor/signature.h"

namespace inferry {

// Where a value's items lie, back to back.
struct Location {
  enum class Space {
    kConstant,  // One copy serves every item. Its place is not planned here.
    kInput,     // In the transfer buffer, like kOutput.
    kOutput,
    kArena,
    kImage,
    kRowTile,  // Only a few rows exist at a time, in a core's scratch memory.
  };
  Space space = Space::kConstant;
  int buffer = 0;
  size_t offset = 0;
};

// The shape and place of every value for one batch shape. Needs no device.
struct MemoryPlan : Resolution {
  int64_t items = 1;                 // Runs of the graph, each on the signature's `fixed_rows`.
  std::vector<Storage> storage;      // By value.
  std::vector<Location> locations;   // By value.
  std::vector<Shape> output_shapes;  // As the signature has them, for one row.
  BatchLayout inputs;
  BatchLayout outputs;
  ArenaPlan arena;
  ImagePlan images;

  size_t transfer_bytes() const { return outputs.end + kBufferSlack; }
};

// What a device and its kernels allow.
struct MemoryLimits {
  size_t max_buffer_bytes = kMaxBufferBytes;
  // A sub-tensor shares memory only if its start and pitch are multiples of this.
  int64_t piece_alignment = 1;
  // A larger tensor uses a buffer.
  int64_t max_image_width = 0;
  int64_t max_image_height = 0;
  // CPU kernels load past a tensor's end, and ignore those lanes. Set for drivers not known to
  // allow that: gaps between tensors then keep such loads off memory that is being written.
  bool keeps_tensors_apart = false;
};

// The outputs' shapes for one item with these inputs.
absl::StatusOr<std::vector<Shape>> InferOutputs(const Graph& graph, const Signature& signature,
                                                const std::vector<Shape>& inputs);

// The first half of planning: everything but placing activations. `graph` has passed
// SeparateOutputs. Returns RESOURCE_EXHAUSTED for a batch that is too large.
absl::StatusOr<MemoryPlan> PlanShapes(const Graph& graph, const Signature& signature,
                                      const BatchShape& batch, const MemoryLimits& limits);

// The second half. `steps` is each node's time step; fused nodes share one.
absl::Status PlaceActivations(const Graph& graph, absl::Span<const int> steps,
                              const MemoryLimits& limits, MemoryPlan& plan);

// Both halves, for nodes that run one at a time.
absl::StatusOr<MemoryPlan> PlanMemory(const Graph& graph, const Signature& signature,
                                      const BatchShape& batch, const MemoryLimits& limits = {});

}  // namespace inferry

#endif  // INFERRY_ENGINE_MEMORY_MEMORY_PLAN_H_
