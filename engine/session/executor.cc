#include "engine/session/executor.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/graph/interpreter.h"
#include "engine/kernels/backend.h"
#include "engine/kernels/cpu/group_schedule.h"
#include "engine/opencl/native_code.h"
#include "engine/ops/conv.h"
#include "engine/session/operand_checks.h"
#include "engine/session/packed_tokens.h"

namespace inferry {
namespace {

// Enough to hide the reading of the weights. More would only take memory, and on a CPU its cache.
constexpr int64_t kCpuPackTokens = 1024;
constexpr int64_t kGpuPackTokens = 16384;
constexpr size_t kMostGpuPauses = 16;  // In a run.

// The leading parts that may be packed together, or else the first alone.
BatchParts NextPack(BatchParts parts, int64_t most_tokens) {
  size_t count = 0;
  for (int64_t tokens = 0; count < parts.size() && !parts[count]->steps_by_node.empty(); ++count) {
    tokens += parts[count]->tokens;
    if (tokens > most_tokens) break;
  }
  return parts.first(std::max<size_t>(count, 1));
}

struct Unmapper {
  cl_command_queue queue;
  cl_mem buffer;
  void operator()(std::byte* data) const {
    if (buffer != nullptr) clEnqueueUnmapMemObject(queue, buffer, data, 0, nullptr, nullptr);
  }
};
using MappedRegion = std::unique_ptr<std::byte, Unmapper>;

absl::Status AwaitAll(std::vector<ClEvent>& events) {
  for (const ClEvent& event : std::exchange(events, {})) RETURN_IF_ERROR(Await(event, "a kernel"));
  return absl::OkStatus();
}

void DropDeviceConstants(Graph& graph) {
  std::vector<bool> read_on_host(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.settings) read_on_host[id] = true;
    if (node.op->checks_operand()) read_on_host[node.inputs[1]] = true;
    if (node.placement() != Placement::kHost && !node.is_planned) continue;
    for (const ValueId id : node.inputs) read_on_host[id] = true;
  }
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (!read_on_host[id]) graph.values[id].data.reset();
  }
}

}  // namespace

size_t TransferBytes(BatchParts parts) {
  size_t bytes = kBufferSlack;
  for (const ExecutionPlan* part : parts) bytes += part->memory.outputs.end;
  return bytes;
}

Executor::Executor(Device& device, const Graph& graph, const Backend& backend, KernelSet& set,
                   int cache_percent)
    : device_(device),
      graph_(graph),
      gpu_(set.program.gpu()),
      limits_(backend.limits(device, set.program)),
      cores_(set.program.target().cores),
      row_tile_bytes_(backend.fusion_cache_bytes * cache_percent / 100),
      pack_tokens_(!GainsByPacking(graph) ? 0
                   : gpu_                 ? kGpuPackTokens
                                          : kCpuPackTokens),
      candidates_(std::move(set.candidates)),
      kernels_(std::move(set.kernels)),
      constant_places_(std::move(set.constants)),
      activations_(device, limits_.keeps_tensors_apart) {
  for (const Node& node : graph.nodes) {
    if (graph.IsCheckedAtRun(node)) checked_nodes_.push_back(&node);
  }
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Device& device, Graph& graph,
                                                           const KernelOptions& options,
                                                           const Tuning& tuning) {
  ASSIGN_OR_RETURN(KernelSet set, KernelSet::Create(device, graph, options, tuning));
  const Backend backend = Backend::For(set.program);
  auto executor = absl::WrapUnique(new Executor(device, graph, backend, set, tuning.cache_percent));
  DropDeviceConstants(graph);
  RETURN_IF_ERROR(executor->UploadConstants(set.program.constants()));
  ASSIGN_OR_RETURN(executor->runner_, backend.CreateRunner(device, set.program));
  return executor;
}

absl::Status Executor::UploadConstants(const ConstantPool& pool) {
  for (const size_t bytes : pool.buffer_bytes()) {
    const auto index = std::ssize(constants_);
    ASSIGN_OR_RETURN(constants_.emplace_back(), device_.Allocate(bytes));
    RETURN_IF_ERROR(device_.Fill(constants_.back(), [&](std::byte* memory) {
      for (const auto& [place, write] : pool.entries()) {
        if (place.buffer == index) write(memory + place.offset);
      }
    }));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Step>> Executor::PlanSteps(ExecutionPlan& plan,
                                                      RowTiling row_tiles) const {
  MemoryPlan& memory = plan.memory;
  const auto is_empty = [&](int node) {
    return IsEmpty(memory.shapes[graph_.nodes[node].outputs[0]]);
  };
  std::vector<std::vector<Step>> by_node(kernels_.size());
  for (int i = 0; i < std::ssize(kernels_); ++i) {
    if (kernels_[i] != nullptr && !is_empty(i))
      by_node[i] = kernels_[i]->Plan(graph_.Bound(i, memory), memory);
    // A sum of no terms still writes its result.
    for (Step& step : by_node[i]) step.unit_cost = std::max<int64_t>(step.unit_cost, 1);
  }
  const std::vector<RowStage> stages = RowStages(graph_, memory, by_node);
  std::vector<FusedGroup> groups;
  if (row_tiles == RowTiling::kAsTuned && row_tile_bytes_ > 0)
    groups = ChooseFusedGroups(stages, memory.items, cores_, row_tile_bytes_);

  plan.tokens = pack_tokens_ > 0 ? CountTokens(graph_, memory) : 0;
  if (plan.tokens < pack_tokens_) {
    // A pack has no row tiles, and only convolutions gain more by those than by packing.
    std::erase_if(groups, [&](const FusedGroup& group) {
      return std::none_of(
          stages.begin() + group.first, stages.begin() + group.end,
          [&](const RowStage& stage) { return graph_.nodes[stage.node].As<Conv>() != nullptr; });
    });
    if (groups.empty()) plan.steps_by_node = by_node;
  }

  std::vector<Step> steps;
  auto group = groups.begin();
  for (int i = 0; i < std::ssize(stages); ++i) {
    ExecutionPlan::Launch launch = {{stages[i].node}, {static_cast<int>(steps.size())}};
    if (group != groups.end() && group->first == i) {
      ASSIGN_OR_RETURN(steps.emplace_back(),
                       ScheduleGroup(stages, *group, cores_, by_node, memory));
      while (i + 1 < group->end) launch.nodes.push_back(stages[++i].node);
      ++group;
    } else {
      std::ranges::move(by_node[stages[i].node], std::back_inserter(steps));
    }
    launch.steps.end = static_cast<int>(steps.size());
    const bool is_on_host = kernels_[launch.nodes[0]] == nullptr && !is_empty(launch.nodes[0]);
    if (is_on_host || launch.steps.first < launch.steps.end)
      plan.launches.push_back(std::move(launch));
  }
  return steps;
}

absl::Status Executor::PlaceActivations(absl::Span<const int> times, ExecutionPlan& plan) {
  RETURN_IF_ERROR(inferry::PlaceActivations(graph_, times, limits_, plan.memory));
  absl::StatusOr<std::vector<int>> images = activations_.GrowImages(plan.memory.images);
  if (images.ok()) {
    plan.images = *std::move(images);
    return absl::OkStatus();
  }
  image_failure_ = images.status();
  return inferry::PlaceActivations(graph_, times, {limits_.max_buffer_bytes}, plan.memory);
}

absl::StatusOr<ExecutionPlan> Executor::Plan(const BatchShape& batch, MemoryPlan memory,
                                             RowTiling row_tiles) {
  ExecutionPlan plan{.batch = batch, .memory = std::move(memory)};
  ASSIGN_OR_RETURN(const std::vector<Step> steps, PlanSteps(plan, row_tiles));
  std::vector<int> times(graph_.nodes.size());
  std::iota(times.begin(), times.end(), 0);
  for (const auto& [nodes, range] : plan.launches) {
    for (const int node : nodes) times[node] = nodes[0];
    if (range.first == range.end) {
      plan.stages.emplace_back(&graph_.nodes[nodes[0]]);
      continue;
    }
    if (plan.stages.empty() || std::holds_alternative<const Node*>(plan.stages.back()))
      plan.stages.emplace_back(range);
    std::get<ExecutionPlan::StepRange>(plan.stages.back()).end = range.end;
  }
  RETURN_IF_ERROR(PlaceActivations(times, plan));
  const auto is_on_host = [](const auto& stage) {
    return std::holds_alternative<const Node*>(stage);
  };
  if (!plan.images.empty() || std::ranges::any_of(plan.stages, is_on_host))
    plan.steps_by_node.clear();
  RETURN_IF_ERROR(Encode(steps, plan));
  return plan;
}

absl::Status Executor::Encode(absl::Span<const Step> steps, ExecutionPlan& plan) {
  const size_t buffers = 1 + constants_.size() + plan.memory.arena.buffer_bytes.size();
  ASSIGN_OR_RETURN(plan.steps, runner_->Encode(steps, buffers, [&](const Argument& argument) {
    return PlaceOf(argument, plan);
  }));
  return absl::OkStatus();
}

std::unique_ptr<ExecutionPlan> Executor::Pack(BatchParts parts) {
  if (parts.size() < 2) return nullptr;
  absl::StatusOr<PackedSteps> packed = PackTokens(graph_, kernels_, parts, limits_);
  if (!packed.ok()) return nullptr;
  auto plan = std::make_unique<ExecutionPlan>();
  plan->memory = std::move(packed->memory);
  plan->stages = {ExecutionPlan::StepRange{0, static_cast<int>(packed->steps.size())}};
  const bool fits = Encode(packed->steps, *plan).ok() && activations_.GrowArena(*plan).ok();
  return fits ? std::move(plan) : nullptr;
}

TensorPlace Executor::PlaceOf(const Argument& argument, const ExecutionPlan& plan) const {
  using Space = Location::Space;
  if (const auto* packed = std::get_if<PooledConstant>(&argument))
    return {Space::kConstant, 1 + packed->buffer, packed->offset};
  const ValueId in_pack = std::get<TensorArgument>(argument).value;
  const ValueId id = in_pack % static_cast<ValueId>(graph_.values.size());
  const auto& [space, buffer, offset] = plan.memory.locations[in_pack];
  TensorPlace place = {space, buffer, offset, graph_.values[id].type(),
                       plan.memory.storage[in_pack].pitch};
  if (space == Space::kConstant) {
    place.index = 1 + constant_places_.at(id).buffer;
    place.offset = constant_places_.at(id).offset;
  } else if (space == Space::kArena) {
    place.index += 1 + static_cast<int>(constants_.size());
  } else if (space == Space::kImage) {
    place.index = plan.images[buffer];
    place.offset = plan.memory.shapes[id][2];
    place.pitch = plan.memory.shapes[id][3];
  }
  return place;
}

LaunchMemory Executor::MemoryFor(const TransferBuffer& transfer) const {
  LaunchMemory memory = {.buffers = {transfer.get()}};
  for (const Buffer& buffer : constants_) memory.buffers.push_back(buffer.get());
  activations_.AppendTo(memory);
  return memory;
}

size_t Executor::ArenaBytes(BatchParts parts) const {
  size_t most = 0;
  while (!parts.empty()) {
    const BatchParts pack = NextPack(parts, pack_tokens_);
    size_t bytes = 0;
    for (const ExecutionPlan* part : pack)
      bytes += part->memory.arena.planned_bytes + part->steps.scratch_bytes;
    most = std::max(most, bytes);
    parts.remove_prefix(pack.size());
  }
  return most;
}

absl::StatusOr<Timings> Executor::Run(BatchParts parts, TransferBuffer& transfer, InputKind kind,
                                      const Pause& pause) {
  if (transfer.memory().size() < TransferBytes(parts)) {
    return absl::ResourceExhaustedError(absl::StrCat("the batch needs ", TransferBytes(parts),
                                                     " bytes of transfer memory and has ",
                                                     transfer.memory().size()));
  }
  // Each turn is a pack, or one part.
  std::vector<std::pair<BatchParts, std::unique_ptr<ExecutionPlan>>> turns;
  for (BatchParts left = parts; !left.empty(); left.remove_prefix(turns.back().first.size())) {
    const BatchParts next = NextPack(left, pack_tokens_);
    std::unique_ptr<ExecutionPlan> pack = Pack(next);
    const size_t count = pack != nullptr ? next.size() : 1;
    turns.emplace_back(next.first(count), std::move(pack));
  }
  size_t inputs_end = 0;
  for (const ExecutionPlan* part : parts) inputs_end += part->memory.inputs.end;
  for (const auto& [members, pack] : turns)
    RETURN_IF_ERROR(activations_.GrowArena(pack != nullptr ? *pack : *members[0]));
  std::vector<ClEvent> events;
  OperandChecks checks(device_, graph_, transfer.memory());
  const auto run = [&] {
    LaunchMemory memory = MemoryFor(transfer);
    size_t next_output = inputs_end;
    for (const auto& [members, pack] : turns) {
      const ExecutionPlan& plan = pack != nullptr ? *pack : *members[0];
      memory.outputs_start = next_output - plan.memory.outputs.begin;
      RETURN_IF_ERROR(RunStages(plan, memory, events, pause));
      for (size_t n = 0; n < members.size() && kind == InputKind::kRequest; ++n) {
        for (const Node* node : checked_nodes_) {
          const auto id = static_cast<ValueId>(n * graph_.values.size() + node->inputs[1]);
          RETURN_IF_ERROR(
              checks.Fetch(*node, members[n]->memory, PlaceOf(TensorArgument{id}, plan), memory));
        }
      }
      for (const ExecutionPlan* part : members) {
        memory.inputs_start += part->memory.inputs.end;
        next_output += part->memory.outputs.end - part->memory.outputs.begin;
      }
    }
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const Timings timings,
                   transfer.RoundTrip(inputs_end, TransferBytes(parts) - kBufferSlack, run));
  RETURN_IF_ERROR(AwaitAll(events));
  RETURN_IF_ERROR(checks.Check());
  return timings;
}

absl::StatusOr<std::vector<int64_t>> Executor::TimeLaunches(const ExecutionPlan& plan,
                                                            TransferBuffer& transfer) {
  RETURN_IF_ERROR(activations_.GrowArena(plan));
  std::vector<int64_t> times;
  const auto run = [&] {
    const LaunchMemory memory = MemoryFor(transfer);
    RETURN_IF_ERROR(ClStatus(clFinish(device_.queue()), "clFinish"));
    for (const ExecutionPlan::Launch& launch : plan.launches) {
      const int64_t start = NowNs();
      std::vector<ClEvent> events;
      RETURN_IF_ERROR(RunLaunch(plan, launch, memory, events));
      RETURN_IF_ERROR(ClStatus(clFinish(device_.queue()), "clFinish"));
      int64_t device_ns = 0;
      for (const ClEvent& event : events) device_ns += DurationNs(event);
      times.push_back(device_.has_event_times() && !events.empty() ? device_ns : NowNs() - start);
      RETURN_IF_ERROR(AwaitAll(events));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      transfer.RoundTrip(plan.memory.inputs.end, plan.memory.outputs.end, run).status());
  return times;
}

absl::Status Executor::Probe(const ExecutionPlan& plan, TransferBuffer& transfer, NodeProbe probe) {
  RETURN_IF_ERROR(activations_.GrowArena(plan));
  const auto run = [&] {
    const LaunchMemory memory = MemoryFor(transfer);
    const auto read = [&](ValueId id) {
      return ReadTensor(device_, memory, PlaceOf(TensorArgument{id}, plan), plan.memory.shapes[id]);
    };
    auto launch = plan.launches.begin();
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      std::vector<ClEvent> events;
      if (launch != plan.launches.end() && launch->nodes[0] == node)
        RETURN_IF_ERROR(RunLaunch(plan, *launch++, memory, events));
      RETURN_IF_ERROR(AwaitAll(events));
      if (graph_.nodes[node].writes_memory()) RETURN_IF_ERROR(probe(node, read));
    }
    return absl::OkStatus();
  };
  absl::Status status =
      transfer.RoundTrip(plan.memory.inputs.end, plan.memory.outputs.end, run).status();
  activations_.FreeArena();  // Row-tiled plans need a smaller arena.
  return status;
}

absl::Status Executor::RunStages(const ExecutionPlan& plan, const LaunchMemory& memory,
                                 std::vector<ClEvent>& events, const Pause& pause) {
  // On NVIDIA's driver an event doubles the cost of a launch, and a kernel's fault fails every
  // later command anyway.
  std::vector<ClEvent>* const watched = device_.info().compute_capability > 0 ? nullptr : &events;
  // A pack lists no launches. It is short, and pauses at its end.
  if (pause && !plan.launches.empty()) {
    // A pause drains the queue, which costs a GPU far more than a CPU that is called directly.
    const size_t stride =
        device_.runs_native_code() ? 1 : CeilDiv(plan.launches.size(), kMostGpuPauses);
    for (size_t i = 0; i < plan.launches.size(); ++i) {
      const auto [first, end] = plan.launches[i].steps;
      RETURN_IF_ERROR(first == end
                          ? RunOnHost(graph_.nodes[plan.launches[i].nodes[0]], plan, memory)
                          : runner_->Enqueue(plan.steps, first, end, memory, watched));
      if ((i + 1) % stride != 0) continue;
      RETURN_IF_ERROR(ClStatus(clFinish(device_.queue()), "clFinish"));
      pause();
    }
    return absl::OkStatus();
  }
  for (const auto& stage : plan.stages) {
    if (const auto* range = std::get_if<ExecutionPlan::StepRange>(&stage)) {
      RETURN_IF_ERROR(runner_->Enqueue(plan.steps, range->first, range->end, memory, watched));
    } else {
      RETURN_IF_ERROR(RunOnHost(*std::get<const Node*>(stage), plan, memory));
    }
  }
  if (!pause) return absl::OkStatus();
  RETURN_IF_ERROR(ClStatus(clFinish(device_.queue()), "clFinish"));
  pause();
  return absl::OkStatus();
}

absl::Status Executor::RunLaunch(const ExecutionPlan& plan, const ExecutionPlan::Launch& launch,
                                 const LaunchMemory& memory, std::vector<ClEvent>& events) {
  const auto [first, end] = launch.steps;
  return first == end ? RunOnHost(graph_.nodes[launch.nodes[0]], plan, memory)
                      : runner_->Enqueue(plan.steps, first, end, memory, &events);
}

absl::Status Executor::RunOnHost(const Node& node, const ExecutionPlan& plan,
                                 const LaunchMemory& launch_memory) {
  const MemoryPlan& memory = plan.memory;
  std::map<ValueId, MappedRegion> regions;
  std::vector<ClEvent> mappings;
  const auto map_values = [&](const std::vector<ValueId>& ids, cl_map_flags flags) {
    for (const ValueId id : ids) {
      const Value& value = graph_.values[id];
      if (value.is_constant || regions.contains(id) || IsEmpty(memory.shapes[id])) continue;
      TensorPlace place = PlaceOf(TensorArgument{id}, plan);
      if (place.space == Location::Space::kInput) place.offset += launch_memory.inputs_start;
      if (place.space == Location::Space::kOutput) place.offset += launch_memory.outputs_start;
      cl_mem buffer = launch_memory.buffers[place.index];
      if (device_.runs_native_code()) {
        regions.emplace(id, MappedRegion(HostAddress(buffer) + place.offset, {}));
        continue;
      }
      cl_int error = CL_SUCCESS;
      cl_event raw = nullptr;
      void* data = clEnqueueMapBuffer(device_.queue(), buffer, CL_FALSE, flags, place.offset,
                                      ByteCount(value.dtype, memory.shapes[id]) * memory.items, 0,
                                      nullptr, &raw, &error);
      RETURN_IF_ERROR(ClStatus(error, "clEnqueueMapBuffer"));
      mappings.emplace_back(raw);
      regions.emplace(id, MappedRegion(static_cast<std::byte*>(data), {device_.queue(), buffer}));
    }
    return absl::OkStatus();
  };
  if (device_.runs_native_code()) RETURN_IF_ERROR(ClStatus(clFinish(device_.queue()), "clFinish"));
  RETURN_IF_ERROR(map_values(node.inputs, CL_MAP_READ));
  RETURN_IF_ERROR(map_values(node.outputs, CL_MAP_WRITE_INVALIDATE_REGION));
  for (const ClEvent& mapping : mappings) RETURN_IF_ERROR(Await(mapping, "mapping a tensor"));

  const auto item_tensors = [&](const std::vector<ValueId>& ids, int64_t item) {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) {
      const Value& value = graph_.values[id];
      const Shape& shape = memory.shapes[id];
      tensors.push_back(value.is_constant ? *value.data
                        : IsEmpty(shape)
                            ? Tensor(value.dtype, shape)
                            : Tensor(value.dtype, shape,
                                     regions.at(id).get() + item * ByteCount(value.dtype, shape)));
    }
    return tensors;
  };
  for (int64_t item = 0; item < memory.items; ++item) {
    std::vector<Tensor> outputs = item_tensors(node.outputs, item);
    EvaluateNode(graph_, node, item_tensors(node.inputs, item), absl::MakeSpan(outputs));
  }
  return absl::OkStatus();
}

}  // namespace inferry
