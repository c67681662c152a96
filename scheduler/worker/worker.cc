#include "scheduler/worker/worker.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/import/metadata/read_metadata.h"
#include "engine/opencl/platform.h"
#include "engine/session/model.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/ipc/metadata.h"
#include "scheduler/worker/device_check.h"

namespace inferry {
namespace {

constexpr int64_t kProgressIntervalNs = 100'000'000;
// An arena or a slot of up to this size is always kept, so that a light load never waits for pages.
constexpr size_t kKeptBytes = 4 << 20;

bool IsOversized(size_t bytes, size_t peak_bytes) {
  return bytes > std::max(kKeptBytes, 2 * peak_bytes);
}

InputKind KindOf(const worker::RunBatch& command) {
  return command.is_probe() ? InputKind::kSynthetic : InputKind::kRequest;
}

bool IsAbandoned(uint64_t command_id) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, AbandonSignal());
  const timespec no_wait = {};
  for (siginfo_t info; sigtimedwait(&wanted, &info, &no_wait) > 0;) {
    if (info.si_value.sival_int == static_cast<int>(command_id)) return true;
  }
  return false;
}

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
  current_ = {.id = command.id(), .has_overtaken = current_.has_overtaken};
  reply.set_id(command.id());
  reply.set_has_overtaken(current_.has_overtaken);
  try {
    WriteStatus(Dispatch(command, std::move(fds), reply), reply);
  } catch (const std::bad_alloc&) {
    WriteStatus(absl::ResourceExhaustedError("the worker ran out of host memory"), reply);
  }
  if (device_ == nullptr) return reply;
  reply.set_device_memory_bytes(device_->allocated_bytes());
  reply.set_arena_bytes(arena_->bytes() + spare_arena_.bytes());
  reply.set_wanted_bytes(current_.wanted_bytes);
  reply.set_has_hung_build(reply.status_code() != 0 && !command.has_run_batch() &&
                           device_->programs().has_hung_build());
  return reply;
}

void Worker::SendAhead(const worker::Command& command) {
  Slot* slot = command.has_run_batch() ? SlotOf(command.run_batch()) : nullptr;
  if (slot == nullptr) return;
  const std::lock_guard lock(slot->mutex);
  if (slot->transfer != nullptr) slot->transfer->SendAhead(command.run_batch().input_bytes());
}

absl::Status Worker::Dispatch(const worker::Command& command, std::vector<UniqueFd> fds,
                              worker::Reply& reply) {
  if (device_ != nullptr) {
    if (command.has_run_batch()) return RunBatch(command.run_batch(), reply);
    if (command.has_trim()) return Trim(reply);
    if (command.has_load_model() && !fds.empty())
      return Load(command.load_model(), std::move(fds), reply);
    if (command.has_read_metadata() && fds.size() == 2) {
      ASSIGN_OR_RETURN(const Mapping file, Mapping::ReadOnly(fds[0].get()));
      return WriteFileMetadata(ReadFileMetadata(file.bytes()), fds[1].get());
    }
    if (command.has_unload_model()) return Unload(command.unload_model().model());
    if (command.has_check_kernels())
      return ReportOnKernels(*device_, FromMessage(command.check_kernels().kernels()), reply);
    if (command.has_time_transfers()) return TimeTransfers(*device_, *reply.mutable_transfers());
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
    // If a model is too large for the host, the OOM killer should pick this process.
    std::ofstream("/proc/self/oom_score_adj") << 1000;
  }
  ConfigureDrivers(command.icd(), command.cache_directory(), command.scratch_directory());
  const DeviceOptions options = {
      .cache_directory = command.cache_directory(),
      .transfer = static_cast<TransferMode>(command.transfer_mode()),
      .cache_bytes = command.cache_bytes(),
      .build_limit = std::chrono::duration<double>(command.build_limit_seconds())};
  ASSIGN_OR_RETURN(device_, Device::Open(command.index(), options));
  // An error would pass for a driver's fault, and the cache would record a fallback.
  if (command.cached_only()) device_->programs().BeforeSourceBuild([] { std::_Exit(0); });
  for (UniqueFd& fd : slot_fds) slots_.emplace_back(std::move(fd));
  return absl::OkStatus();
}

absl::Status Worker::Load(const worker::LoadModel& command, std::vector<UniqueFd> fds,
                          worker::Reply& reply) {
  std::unique_ptr<ModelLoader> loader = std::move(loader_);
  // A worker with no slots only compiles. A serving worker warms up twice, for a realistic timing.
  if (loader == nullptr)
    loader =
        std::make_unique<ModelLoader>(*device_, command, std::move(fds), slots_.empty() ? 1 : 2);
  ASSIGN_OR_RETURN(std::unique_ptr<Session> session, loader->Step(reply));
  if (reply.unfinished()) loader_ = std::move(loader);
  if (session == nullptr) return absl::OkStatus();
  session->ShareArena(arena_);
  sessions_[command.model()] = std::move(session);
  return absl::OkStatus();
}

absl::Status Worker::Unload(int model) {
  sessions_.erase(model);
  arena_->Free();  // It may have this model's size.
  spare_arena_.Free();
  malloc_trim(0);
  return absl::OkStatus();
}

absl::Status Worker::Trim(worker::Reply& reply) {
  size_t largest = 0;
  for (Arena* arena : {arena_.get(), &spare_arena_}) {
    if (IsOversized(arena->bytes(), arena->TakePeak())) {
      arena->Free();
      malloc_trim(0);
    }
    largest = std::max(largest, arena->bytes());
  }
  for (int i = 0; i < std::ssize(slots_); ++i) {
    Slot& slot = slots_[i];
    const std::lock_guard lock(slot.mutex);
    const size_t bytes = slot.memory.resident_bytes();
    largest = std::max(largest, bytes);
    if (!IsOversized(bytes, std::exchange(slot.peak_bytes, 0))) continue;
    slot.transfer.reset();
    slot.memory.Unmap();
    reply.add_released_slots(i);
  }
  reply.set_wants_trim(largest > kKeptBytes);
  return absl::OkStatus();
}

Worker::Slot* Worker::SlotOf(const worker::RunBatch& command) {
  return command.slot() >= 0 && command.slot() < std::ssize(slots_) ? &slots_[command.slot()]
                                                                    : nullptr;
}

absl::Status Worker::RunBatch(const worker::RunBatch& command, worker::Reply& reply) {
  Slot* slot = SlotOf(command);
  if (slot == nullptr || !sessions_.contains(command.model())) {
    return absl::InternalError(
        absl::StrCat("the worker has no model ", command.model(), " or no slot ", command.slot()));
  }
  const std::lock_guard lock(slot->mutex);
  // A refused batch's uploaded inputs must not be mistaken for the next batch's.
  const absl::Cleanup forget = [slot] {
    if (slot->transfer != nullptr) slot->transfer->ForgetSentAhead();
  };
  slot->peak_bytes = std::max<size_t>(slot->peak_bytes, command.input_bytes());
  absl::Status status = RunInSlot(command, *slot, *reply.mutable_batch());
  reply.set_wants_trim(std::max(arena_->bytes(), slot->peak_bytes) > kKeptBytes);
  return status;
}

absl::Status Worker::RunInSlot(const worker::RunBatch& command, Slot& slot,
                               worker::BatchResult& result) {
  const auto start = std::chrono::steady_clock::now();
  Session& session = *sessions_.at(command.model());
  ASSIGN_OR_RETURN(const Timings timings, session.signature().is_data_dependent
                                              ? RunSegments(command, session, slot, result)
                                              : RunPlans(command, session, slot, result));
  result.set_h2d_ns(timings.h2d_ns);
  result.set_compute_ns(timings.compute_ns - current_.paused_ns);
  result.set_d2h_ns(timings.d2h_ns);
  result.set_worker_ns(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() -
                       current_.paused_ns);
  return absl::OkStatus();
}

absl::StatusOr<Timings> Worker::RunPlans(const worker::RunBatch& command, Session& session,
                                         Slot& slot, worker::BatchResult& result) {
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

  RETURN_IF_ERROR(CheckRoom(command, slot, TransferBytes(parts), session.ArenaBytes(parts)));
  slot.peak_bytes = std::max(slot.peak_bytes, TransferBytes(parts));
  if (slot.transfer == nullptr || slot.transfer->memory().size() < TransferBytes(parts)) {
    slot.transfer.reset();
    RETURN_IF_ERROR(slot.memory.Reserve(TransferBytes(parts)));
    ASSIGN_OR_RETURN(slot.transfer, TransferBuffer::Create(*device_, slot.memory.bytes()));
  }
  result.set_was_sent_ahead(slot.transfer->has_sent_ahead());
  const bool yields = command.yields() && !current_.has_overtaken;
  return session.Run(parts, *slot.transfer, KindOf(command),
                     yields ? Pause([&] { Yield(session); }) : nullptr);
}

absl::Status Worker::CheckRoom(const worker::RunBatch& command, const Slot& slot,
                               size_t transfer_bytes, size_t arena_bytes) {
  const auto growth = [](size_t wanted, size_t held) { return wanted - std::min(wanted, held); };
  const size_t mapped = slot.transfer == nullptr ? 0 : slot.transfer->memory().size();
  size_t bytes = growth(transfer_bytes, std::max<size_t>(mapped, command.input_bytes()));
  if (device_->info().shares_host_memory) {
    bytes += growth(arena_bytes, arena_->bytes());
    if (!device_->maps_transfers()) bytes += growth(transfer_bytes, mapped);
  }
  if (bytes <= command.room_bytes()) return absl::OkStatus();
  current_.wanted_bytes = bytes;
  return absl::ResourceExhaustedError("the batch needs more room");
}

void Worker::Yield(const Session& paused) {
  const auto may_overtake = [&](const worker::Command& next) {
    const auto session = sessions_.find(next.run_batch().model());
    return next.run_batch().overtakes() && session != sessions_.end() &&
           (session->second.get() != &paused || paused.is_reentrant());
  };
  const std::optional<worker::Command> next = reader_.TakeIf(may_overtake);
  if (!next) return;
  const int64_t start = NowNs();
  const Current outer = std::exchange(current_, {.has_overtaken = true});
  std::swap(*arena_, spare_arena_);
  send_(Handle(*next, {}));
  std::swap(*arena_, spare_arena_);
  current_ = outer;
  current_.paused_ns += NowNs() - start;
}

absl::StatusOr<Timings> Worker::RunSegments(const worker::RunBatch& command, Session& session,
                                            Slot& slot, worker::BatchResult& result) {
  if (command.parts_size() != 1 || command.parts(0).items() != 1)
    return absl::InternalError("a data-dependent model runs one request at a time");
  const Signature& signature = session.signature();
  ASSIGN_OR_RETURN(std::vector<Shape> shapes,
                   ReadShapes(command.parts(0).inputs(), signature.inputs));
  ASSIGN_OR_RETURN(const BatchLayout sent, LayOutBatch(signature.inputs, shapes, 1));
  const auto reserve = [&](size_t bytes) {
    slot.peak_bytes = std::max(slot.peak_bytes, bytes);
    if (slot.memory.bytes().size() < bytes) slot.transfer.reset();
    return slot.memory.Reserve(bytes);
  };
  RETURN_IF_ERROR(reserve(sent.end));
  std::vector<Tensor> inputs;
  inputs.reserve(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i)
    inputs.emplace_back(signature.inputs[i].dtype, shapes[i],
                        &slot.memory.bytes()[sent.tensors[i].offset]);

  const auto report = [&, last = NowNs()]() mutable {
    if (command.yields() && !current_.has_overtaken) Yield(session);
    if (NowNs() - last < kProgressIntervalNs) return absl::OkStatus();
    if (IsAbandoned(current_.id)) return absl::ResourceExhaustedError("the daemon gave it up");
    last = NowNs();
    worker::Reply progress;
    progress.set_id(current_.id);
    progress.set_is_progress(true);
    send_(progress);
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const Session::Result run, session.RunSegments(inputs, KindOf(command), report));

  shapes.clear();
  for (const NamedTensor& output : run.outputs) shapes.push_back(output.tensor.shape());
  ASSIGN_OR_RETURN(const BatchLayout made, LayOutBatch(signature.outputs, shapes, 1, sent.end));
  RETURN_IF_ERROR(reserve(made.end));
  for (size_t i = 0; i < shapes.size(); ++i)
    session.Copy(run.outputs[i].tensor.bytes(), &slot.memory.bytes()[made.tensors[i].offset]);
  WriteShapes(shapes, *result.add_parts()->mutable_outputs());
  return run.timings;
}

}  // namespace inferry
