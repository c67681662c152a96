#include "scheduler/worker/worker.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

#include <chrono>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/opencl/platform.h"
#include "engine/session/model.h"
#include "scheduler/ipc/channel.h"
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

// Their names must fit in one message.
absl::Status AskFor(const std::vector<std::string>& names, worker::Reply& reply) {
  constexpr size_t kEntryBytes = 24;
  size_t bytes = 0;
  for (const std::string& name : names) bytes += name.size() + kEntryBytes;
  if (bytes > Channel::kMaxMessageBytes - 1024) {
    return InvalidArgument("the names of the model's ", names.size(),
                           " external files are too many; save it with all tensors in one file");
  }
  reply.mutable_wanted_files()->Add(names.begin(), names.end());
  return absl::OkStatus();
}

// Fills `wanted` if the model has external files and the command came without them.
absl::StatusOr<Model> ReadModel(const worker::LoadModel& command, const std::vector<UniqueFd>& fds,
                                std::vector<std::string>& wanted) {
  ASSIGN_OR_RETURN(const Mapping file, Mapping::ReadOnly(fds.front().get()));
  ASSIGN_OR_RETURN(const Mapping data, Mapping::ReadOnly(fds.back().get()));
  bool has_external_data = false;
  const auto find = [&](const std::string& name) -> absl::StatusOr<absl::Span<const std::byte>> {
    has_external_data = true;
    for (const worker::ExternalFile& entry : command.external_files()) {
      if (entry.name() == name) return data.bytes().subspan(entry.offset(), entry.size());
    }
    return InvalidArgument("it names no file for its data");
  };
  absl::StatusOr<Model> model =
      LoadModel(file.bytes(), {.allow_batching = command.allow_batching(), .external_files = find});
  if (has_external_data && command.external_files().empty())
    wanted = ListExternalFiles(file.bytes());
  return model;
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
    if (command.has_load_model() && !fds.empty()) return Load(command.load_model(), fds, reply);
  } else if (command.has_open_device()) {
    return OpenDevice(command.open_device(), std::move(fds));
  } else if (command.has_list_devices()) {
    ConfigureDrivers(command.list_devices().icd(), command.list_devices().cache_directory());
    for (const FoundDevice& device : FindDevices()) *reply.add_devices() = ToMessage(device.info);
    return absl::OkStatus();
  }
  return absl::InternalError("the worker got a command out of order");
}

absl::Status Worker::OpenDevice(const worker::OpenDevice& command, std::vector<UniqueFd> slot_fds) {
  RETURN_IF_ERROR(RunOnCores(command.cores()));
  if (command.low_priority()) setpriority(PRIO_PROCESS, 0, 10);
  ConfigureDrivers(command.icd(), command.cache_directory());
  ASSIGN_OR_RETURN(
      device_, Device::Open(command.index(), {command.cache_directory(),
                                              static_cast<TransferMode>(command.transfer_mode())}));
  for (UniqueFd& fd : slot_fds) slots_.push_back({SharedMemory(std::move(fd)), nullptr});
  return absl::OkStatus();
}

absl::Status Worker::Load(const worker::LoadModel& command, const std::vector<UniqueFd>& fds,
                          worker::Reply& reply) {
  std::vector<std::string> wanted;
  absl::StatusOr<Model> model = ReadModel(command, fds, wanted);
  if (!wanted.empty()) return AskFor(wanted, reply);
  RETURN_IF_ERROR(model.status());
  ASSIGN_OR_RETURN(std::unique_ptr<Session> session, Session::Create(*device_, *std::move(model)));
  ASSIGN_OR_RETURN(const std::optional<Session::Sample> sample, session->WarmUp());
  if (sample) {
    reply.mutable_sample()->set_items(sample->batch.items);
    WriteShapes(sample->batch.inputs, *reply.mutable_sample()->mutable_inputs());
    reply.set_sample_ns(sample->ns);
  }
  *reply.mutable_signature() = ToMessage(session->signature());
  sessions_[command.model()] = std::move(session);
  malloc_trim(0);  // The unpacked weights are garbage now.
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
