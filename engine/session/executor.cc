#include "engine/session/executor.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "engine/core/status_macros.h"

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

}  // namespace

absl::Status Executor::UploadConstant(ValueId id) {
  if (constants_.contains(id)) return absl::OkStatus();
  ASSIGN_OR_RETURN(constants_[id], device_.Upload(graph_.values[id].data->bytes()));
  return absl::OkStatus();
}

absl::StatusOr<Timings> Executor::Run(const ExecutionPlan& plan, TransferBuffer& transfer) {
  if (transfer.memory().size() < plan.memory.transfer_bytes()) {
    return InvalidArgument("the batch needs ", plan.memory.transfer_bytes(),
                           " bytes of transfer memory and has ", transfer.memory().size());
  }
  // Without event times, only waiting for the device tells the stages apart.
  absl::Status status;
  const auto stage_boundary = [&] {
    if (!device_.has_event_times()) status.Update(ClStatus(clFinish(device_.queue()), "clFinish"));
    return NowNs();
  };
  const int64_t start = NowNs();
  RETURN_IF_ERROR(GrowArena(plan.memory.arena));
  const int64_t upload_start = NowNs();
  ASSIGN_OR_RETURN(const ClEvent upload, transfer.ToDevice(plan.memory.inputs));
  const int64_t upload_end = stage_boundary();
  status.Update(RunSteps(plan, transfer));
  const int64_t download_start = stage_boundary();
  // Also after a failure, so that the memory is the host's again.
  const absl::StatusOr<ClEvent> download = transfer.ToHost(plan.memory.outputs);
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

absl::Status Executor::RunSteps(const ExecutionPlan& plan, const TransferBuffer& transfer) {
  for (const auto& step : plan.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) {
      RETURN_IF_ERROR(Enqueue(*launch, plan.memory, transfer));
    } else {
      RETURN_IF_ERROR(RunOnHost(*std::get<const Node*>(step), plan.memory, transfer));
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::Enqueue(const Launch& launch, const MemoryPlan& memory,
                               const TransferBuffer& transfer) {
  cl_uint index = 0;
  cl_int error = CL_SUCCESS;
  const auto set = [&]<typename T>(const T& value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): buffers are passed as handles.
    if (error == CL_SUCCESS) error = clSetKernelArg(launch.kernel, index++, sizeof(T), &value);
  };
  const auto set_argument = [&]<typename T>(const T& argument) {
    if constexpr (std::is_same_v<T, TensorArgument>) {
      const Location& location = memory.locations[argument.value];
      set(BufferOf(location, transfer));
      set(static_cast<cl_int>(location.offset / SizeOf(graph_.values[argument.value].dtype)));
    } else if constexpr (std::is_same_v<T, int64_t>) {
      set(static_cast<cl_int>(argument));
    } else {
      set(argument);
    }
  };
  for (const Argument& argument : launch.arguments) std::visit(set_argument, argument);
  RETURN_IF_ERROR(ClStatus(error, "clSetKernelArg"));
  const auto global_size = static_cast<size_t>(launch.work_items);
  constexpr size_t kLocalSize = 1;
  return ClStatus(clEnqueueNDRangeKernel(device_.queue(), launch.kernel, 1, nullptr, &global_size,
                                         &kLocalSize, 0, nullptr, nullptr),
                  "clEnqueueNDRangeKernel");
}

absl::Status Executor::RunOnHost(const Node& node, const MemoryPlan& memory,
                                 const TransferBuffer& transfer) {
  std::map<ValueId, MappedRegion> regions;
  const auto map_values = [&](const std::vector<ValueId>& ids, cl_map_flags flags) {
    for (const ValueId id : ids) {
      const Value& value = graph_.values[id];
      if (value.is_constant || regions.contains(id)) continue;
      cl_mem buffer = BufferOf(memory.locations[id], transfer);
      cl_int error = CL_SUCCESS;
      void* data = clEnqueueMapBuffer(
          device_.queue(), buffer, CL_FALSE, flags, memory.locations[id].offset,
          ByteCount(value.dtype, memory.shapes[id]) * memory.items, 0, nullptr, nullptr, &error);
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
    node.op->Evaluate(item_tensors(node.inputs, item), absl::MakeSpan(outputs));
  }
  return absl::OkStatus();
}

cl_mem Executor::BufferOf(const Location& location, const TransferBuffer& transfer) const {
  if (location.space == Location::Space::kConstant) return constants_.at(location.buffer).get();
  return location.space == Location::Space::kTransfer ? transfer.get()
                                                      : arena_[location.buffer].get();
}

}  // namespace inferry
