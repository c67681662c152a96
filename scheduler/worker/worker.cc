#include "scheduler/worker/worker.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

#include <chrono>
#include <fstream>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/opencl/platform.h"
#include "engine/session/model.h"
#include "scheduler/ipc/messages.h"

namespace inferry {
namespace {

absl::Status RunOnCores(const google::protobuf::RepeatedField<int32_t>& cores) {
  if (cores.empty()) return absl::OkStatus();
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  return sched_setaffinity(0, sizeof(set), &set) == 0
             ? absl::OkStatus()
             : ErrnoError("cannot move to the device's cores");
}

}  // namespace

worker::Reply Worker::Handle(const worker::Command& command, std::vector<UniqueFd> fds) {
  worker::Reply reply;
  reply.set_id(command.id());
  try {
    WriteStatus(Dispatch(command, std::move(fds), reply), reply);
  } catch (const std::bad_alloc&) {
    WriteStatus(absl::ResourceExhaustedError("the worker ran out of host memory"), reply);
  }
  if (device_ != nullptr) reply.set_device_memory_bytes(device_->allocated_bytes());
  return reply;
}

absl::Status Worker::Dispatch(const worker::Command& command, std::vector<UniqueFd> fds,
                              worker::Reply& reply) {
  if (device_ != nullptr) {
    if (command.has_run_batch()) return RunBatch(command.run_batch(), *reply.mutable_batch());
    if (command.has_load_model() && !fds.empty())
      return Load(command.load_model(), std::move(fds), reply);
    if (command.has_unload_model()) return Unload(command.unload_model().model());
  } else if (command.has_open_device()) {
    return OpenDevice(command.open_device(), std::move(fds));
  } else if (command.has_list_devices()) {
    ConfigureDrivers(command.list_devices().icd(), {}, command.list_devices().scratch_directory());
    for (const FoundDevice& device : FindDevices()) *reply.add_devices() = ToMessage(device.info);
    return absl::OkStatus();
  }
  return absl::InternalError("the worker got a command out of order");
}

absl::Status Worker::OpenDevice(const worker::OpenDevice& command, std::vector<UniqueFd> slot_fds) {
  RETURN_IF_ERROR(RunOnCores(command.cores()));
  if (command.low_priority()) {
    setpriority(PRIO_PROCESS, 0, 10);
    // If a model is too large for the host, the process that ends should be this one.
    std::ofstream("/proc/self/oom_score_adj") << 1000;
  }
  ConfigureDrivers(command.icd(), command.cache_directory(), command.scratch_directory());
  ASSIGN_OR_RETURN(
      device_, Device::Open(command.index(), {command.cache_directory(),
                                              static_cast<TransferMode>(command.transfer_mode()),
                                              command.cache_bytes()}));
  for (UniqueFd& fd : slot_fds) slots_.push_back({SharedMemory(std::move(fd)), nullptr});
  return absl::OkStatus();
}

absl::Status Worker::Load(const worker::LoadModel& command, std::vector<UniqueFd> fds,
                          worker::Reply& reply) {
  std::unique_ptr<ModelLoader> loader = std::move(loader_);
  // A worker with no slots only compiles. One that serves runs again, for a fair time.
  if (loader == nullptr)
    loader =
        std::make_unique<ModelLoader>(*device_, command, std::move(fds), slots_.empty() ? 1 : 2);
  ASSIGN_OR_RETURN(std::unique_ptr<Session> session, loader->Step(reply));
  if (reply.unfinished()) loader_ = std::move(loader);
  if (session != nullptr) sessions_[command.model()] = std::move(session);
  return absl::OkStatus();
}

absl::Status Worker::Unload(int model) {
  sessions_.erase(model);
  malloc_trim(0);
  return absl::OkStatus();
}

absl::Status Worker::RunBatch(const worker::RunBatch& command, worker::BatchResult& result) {
  const auto start = std::chrono::steady_clock::now();
  const auto found = sessions_.find(command.model());
  if (found == sessions_.end() || command.slot() < 0 || command.slot() >= std::ssize(slots_)) {
    return absl::InternalError(
        absl::StrCat("the worker has no model ", command.model(), " or no slot ", command.slot()));
  }
  Session& session = *found->second;
  std::vector<std::shared_ptr<const ExecutionPlan>> plans;
  std::vector<const ExecutionPlan*> parts;
  for (const worker::Part& part : command.parts()) {
    BatchShape batch{.items = part.items()};
    ASSIGN_OR_RETURN(batch.inputs, ReadShapes(part.inputs(), session.signature().inputs));
    std::vector<Shape> outputs;
    if (batch.items == 0) {
      ASSIGN_OR_RETURN(outputs, session.InferOutputs(batch.inputs));
    } else {
      ASSIGN_OR_RETURN(plans.emplace_back(), session.Prepare(batch));
      outputs = parts.emplace_back(plans.back().get())->memory.output_shapes;
    }
    WriteShapes(outputs, *result.add_parts()->mutable_outputs());
  }

  Slot& slot = slots_[command.slot()];
  if (slot.transfer == nullptr || slot.transfer->memory().size() < TransferBytes(parts)) {
    slot.transfer.reset();
    RETURN_IF_ERROR(slot.memory.Reserve(TransferBytes(parts)));
    ASSIGN_OR_RETURN(slot.transfer, TransferBuffer::Create(*device_, slot.memory.bytes()));
  }
  ASSIGN_OR_RETURN(const Timings timings, session.Run(parts, *slot.transfer));

  result.set_h2d_ns(timings.h2d_ns);
  result.set_compute_ns(timings.compute_ns);
  result.set_d2h_ns(timings.d2h_ns);
  result.set_worker_ns(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
  return absl::OkStatus();
}

}  // namespace inferry
