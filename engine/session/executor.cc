#include "engine/session/executor.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iterator>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/graph/interpreter.h"
#include "engine/kernels/chain_schedule.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

int64_t NowNs() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t DurationNs(const ClEvent& event) {
  const EventTimes times = TimesOf(event.get());
  return static_cast<int64_t>(times.end_ns - times.start_ns);
}

struct Unmapper {
  cl_command_queue queue;
  cl_mem buffer;
  void operator()(std::byte* data) const {
    clEnqueueUnmapMemObject(queue, buffer, data, 0, nullptr, nullptr);
  }
};
using MappedRegion = std::unique_ptr<std::byte, Unmapper>;

void DropDeviceConstants(Graph& graph) {
  std::vector<bool> read_on_host(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.settings) read_on_host[id] = true;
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

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Device& device, Graph& graph,
                                                           const Tuning& tuning) {
  auto executor = absl::WrapUnique(new Executor(device, graph, tuning));
  ProgramBuilder program(WideTarget(device.info()), device.max_buffer_bytes());
  RETURN_IF_ERROR(executor->CreateKernels(program));
  DropDeviceConstants(graph);
  RETURN_IF_ERROR(executor->UploadConstants(program.constants()));
  ASSIGN_OR_RETURN(executor->runner_, StepRunner::Create(device, program));
  return executor;
}

absl::Status Executor::CreateKernels(ProgramBuilder& program) {
  for (const Node& node : graph_.nodes) {
    program.StartNode(kernels_.size() < tuning_.choices.size() ? tuning_.choices[kernels_.size()]
                                                               : 0);
    std::unique_ptr<Kernel>& kernel = kernels_.emplace_back();
    if (node.placement() != Placement::kDevice) continue;
    ASSIGN_OR_RETURN(kernel, Annotate(CreateKernel(program, graph_, node), graph_.Describe(node)));
    ways_[kernels_.size() - 1] = program.ways();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (!graph_.values[id].is_constant || kernel->HasPacked(i) || constant_places_.contains(id))
        continue;
      ASSIGN_OR_RETURN(constant_places_[id], program.constants().Add(*graph_.values[id].data));
    }
  }
  return absl::OkStatus();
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

absl::StatusOr<std::vector<Step>> Executor::PlanSteps(ExecutionPlan& plan) const {
  MemoryPlan& memory = plan.memory;
  const auto is_empty = [&](int node) {
    return IsEmpty(memory.shapes[graph_.nodes[node].outputs[0]]);
  };
  std::vector<std::vector<Step>> by_node(kernels_.size());
  for (int i = 0; i < std::ssize(kernels_); ++i) {
    if (kernels_[i] != nullptr && !is_empty(i))
      by_node[i] = kernels_[i]->Plan(graph_.Bound(i, memory), memory);
  }
  const WideTarget target(device_.info());
  const std::vector<RowStage> stages = RowStages(graph_, memory, by_node);
  std::vector<Chain> chains;
  if (target.chains_steps && tuning_.cache_percent > 0) {
    chains = ChooseChains(stages, memory.items, target.cores,
                          target.cache_bytes * tuning_.cache_percent / 100);
  }

  std::vector<Step> steps;
  auto chain = chains.begin();
  for (int i = 0; i < std::ssize(stages); ++i) {
    ExecutionPlan::Launch launch = {{stages[i].node}, {static_cast<int>(steps.size())}};
    if (chain != chains.end() && chain->first == i) {
      ASSIGN_OR_RETURN(steps.emplace_back(),
                       ScheduleChain(stages, *chain, target.cores, by_node, memory));
      while (i + 1 < chain->end) launch.nodes.push_back(stages[++i].node);
      ++chain;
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

absl::StatusOr<ExecutionPlan> Executor::Plan(const BatchShape& batch, MemoryPlan memory) {
  ExecutionPlan plan{.batch = batch, .memory = std::move(memory)};
  ASSIGN_OR_RETURN(const std::vector<Step> steps, PlanSteps(plan));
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
  RETURN_IF_ERROR(PlaceActivations(graph_, times, device_.max_buffer_bytes(), plan.memory));
  if (const size_t buffers = 1 + constants_.size() + plan.memory.arena.buffer_bytes.size();
      buffers > StepRunner::kBufferSlots) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the batch needs ", buffers, " of the device's largest buffers and the limit is ",
        StepRunner::kBufferSlots, "; send fewer or smaller items"));
  }
  ASSIGN_OR_RETURN(plan.steps, runner_->Encode(steps, [&](const Argument& argument) {
    BufferPlace place = PlaceOf(argument, plan.memory);
    if (const auto* tensor = std::get_if<TensorArgument>(&argument)) {
      place.type = graph_.values[tensor->value].type();
      place.pitch = plan.memory.storage[tensor->value].pitch;
    }
    return place;
  }));
  return plan;
}

BufferPlace Executor::PlaceOf(const Argument& argument, const MemoryPlan& memory) const {
  const auto place_of_constant = [](const PooledConstant& constant) {
    return BufferPlace{1 + constant.buffer, constant.offset};
  };
  if (const auto* packed = std::get_if<PooledConstant>(&argument))
    return place_of_constant(*packed);
  const ValueId id = std::get<TensorArgument>(argument).value;
  const auto& [space, buffer, offset] = memory.locations[id];
  if (space == Location::Space::kConstant) return place_of_constant(constant_places_.at(id));
  if (space == Location::Space::kInput) return {StepRunner::kInputsSlot, offset};
  if (space == Location::Space::kOutput) return {StepRunner::kOutputsSlot, offset};
  if (space == Location::Space::kBand) return {StepRunner::kFirstBandSlot + buffer, offset};
  return {1 + static_cast<int>(constants_.size()) + buffer, offset};
}

std::vector<cl_mem> Executor::Slots(const TransferBuffer& transfer) const {
  std::vector<cl_mem> slots = {transfer.get()};
  for (const Buffer& buffer : constants_) slots.push_back(buffer.get());
  for (const Buffer& buffer : arena_) slots.push_back(buffer.get());
  return slots;
}

absl::StatusOr<Timings> Executor::Run(BatchParts parts, TransferBuffer& transfer) {
  if (transfer.memory().size() < TransferBytes(parts)) {
    return absl::ResourceExhaustedError(absl::StrCat("the batch needs ", TransferBytes(parts),
                                                     " bytes of transfer memory and has ",
                                                     transfer.memory().size()));
  }
  // Without event times, only waiting for the device tells the stages apart.
  absl::Status status;
  const auto stage_boundary = [&] {
    if (!device_.has_event_times()) status.Update(ClStatus(clFinish(device_.queue()), "clFinish"));
    return NowNs();
  };
  const int64_t start = NowNs();
  size_t inputs_end = 0;
  for (const ExecutionPlan* part : parts) {
    RETURN_IF_ERROR(GrowArena(part->memory.arena));
    inputs_end += part->memory.inputs.end;
  }
  const int64_t upload_start = NowNs();
  ASSIGN_OR_RETURN(const ClEvent upload, transfer.ToDevice(inputs_end));
  const int64_t upload_end = stage_boundary();
  const std::vector<cl_mem> slots = Slots(transfer);
  size_t next_input = 0;
  size_t next_output = inputs_end;
  for (const ExecutionPlan* part : parts) {
    const BatchLayout& outputs = part->memory.outputs;
    status.Update(RunStages(*part, slots, {next_input, next_output - outputs.begin}));
    next_input += part->memory.inputs.end;
    next_output += outputs.end - outputs.begin;
  }
  const int64_t download_start = stage_boundary();
  // Also after a failure, so that the memory is the host's again.
  const absl::StatusOr<ClEvent> download = transfer.ToHost(inputs_end, next_output);
  status.Update(download.status());
  status.Update(ClStatus(clFinish(device_.queue()), "clFinish"));
  const int64_t end = NowNs();
  RETURN_IF_ERROR(status);
  // clFinish succeeds even when a command has failed; the last event says so.
  cl_event last = download->get();
  RETURN_IF_ERROR(ClStatus(clWaitForEvents(1, &last), "running a batch"));

  Timings timings{.h2d_ns = upload_end - upload_start, .d2h_ns = end - download_start};
  if (device_.has_event_times())
    timings = {.h2d_ns = DurationNs(upload), .d2h_ns = DurationNs(*download)};
  timings.compute_ns = std::max<int64_t>(0, end - start - timings.h2d_ns - timings.d2h_ns);
  return timings;
}

absl::StatusOr<std::vector<int64_t>> Executor::TimeLaunches(const ExecutionPlan& plan,
                                                            TransferBuffer& transfer) {
  RETURN_IF_ERROR(GrowArena(plan.memory.arena));
  RETURN_IF_ERROR(transfer.ToDevice(plan.memory.inputs.end).status());
  const std::vector<cl_mem> slots = Slots(transfer);
  const auto finish = [&] { return ClStatus(clFinish(device_.queue()), "clFinish"); };
  absl::Status status = finish();
  std::vector<int64_t> times;
  for (const auto& [nodes, range] : plan.launches) {
    const int64_t start = NowNs();
    std::vector<ClEvent> events;
    status.Update(range.first == range.end
                      ? RunOnHost(graph_.nodes[nodes[0]], plan.memory, slots, {})
                      : runner_->Enqueue(plan.steps, range.first, range.end, slots, 0, 0, &events));
    status.Update(finish());
    int64_t device_ns = 0;
    for (const ClEvent& event : events) device_ns += DurationNs(event);
    times.push_back(device_.has_event_times() && !events.empty() ? device_ns : NowNs() - start);
  }
  status.Update(transfer.ToHost(plan.memory.inputs.end, plan.memory.outputs.end).status());
  status.Update(finish());
  RETURN_IF_ERROR(status);
  return times;
}

absl::Status Executor::GrowArena(const ArenaPlan& arena) {
  arena_.resize(std::max(arena_.size(), arena.buffer_bytes.size()));
  for (size_t i = 0; i < arena.buffer_bytes.size(); ++i) {
    const size_t bytes = arena.buffer_bytes[i] + kBufferSlack;
    if (arena_[i].size() >= bytes) continue;
    arena_[i] = Buffer();  // Free first, so that the two never add up.
    ASSIGN_OR_RETURN(arena_[i], device_.Allocate(bytes));
  }
  return absl::OkStatus();
}

absl::Status Executor::RunStages(const ExecutionPlan& plan, const std::vector<cl_mem>& slots,
                                 Shift shift) {
  for (const auto& stage : plan.stages) {
    if (const auto* range = std::get_if<ExecutionPlan::StepRange>(&stage)) {
      RETURN_IF_ERROR(runner_->Enqueue(plan.steps, range->first, range->end, slots, shift.inputs,
                                       shift.outputs));
    } else {
      RETURN_IF_ERROR(RunOnHost(*std::get<const Node*>(stage), plan.memory, slots, shift));
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::RunOnHost(const Node& node, const MemoryPlan& memory,
                                 const std::vector<cl_mem>& slots, Shift shift) {
  std::map<ValueId, MappedRegion> regions;
  const auto map_values = [&](const std::vector<ValueId>& ids, cl_map_flags flags) {
    for (const ValueId id : ids) {
      const Value& value = graph_.values[id];
      if (value.is_constant || regions.contains(id)) continue;
      BufferPlace place = PlaceOf(TensorArgument{id}, memory);
      if (place.slot == StepRunner::kInputsSlot) place = {0, place.offset + shift.inputs};
      if (place.slot == StepRunner::kOutputsSlot) place = {0, place.offset + shift.outputs};
      cl_mem buffer = slots[place.slot];
      cl_int error = CL_SUCCESS;
      void* data = clEnqueueMapBuffer(device_.queue(), buffer, CL_FALSE, flags, place.offset,
                                      ByteCount(value.dtype, memory.shapes[id]) * memory.items, 0,
                                      nullptr, nullptr, &error);
      RETURN_IF_ERROR(ClStatus(error, "clEnqueueMapBuffer"));
      regions.emplace(id, MappedRegion(static_cast<std::byte*>(data), {device_.queue(), buffer}));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(map_values(node.inputs, CL_MAP_READ));
  RETURN_IF_ERROR(map_values(node.outputs, CL_MAP_WRITE_INVALIDATE_REGION));
  RETURN_IF_ERROR(ClStatus(clFinish(device_.queue()), "clFinish"));

  const auto item_tensors = [&](const std::vector<ValueId>& ids, int64_t item) {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) {
      const Value& value = graph_.values[id];
      const Shape& shape = memory.shapes[id];
      tensors.push_back(value.is_constant
                            ? *value.data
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
