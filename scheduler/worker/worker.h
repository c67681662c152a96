#ifndef INFERRY_SCHEDULER_WORKER_WORKER_H_
#define INFERRY_SCHEDULER_WORKER_WORKER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "engine/base/file.h"
#include "engine/opencl/device.h"
#include "engine/opencl/transfer_buffer.h"
#include "engine/session/session.h"
#include "protos/worker.pb.h"
#include "scheduler/ipc/command_reader.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/worker/model_loader.h"

namespace inferry {

// Carries out the daemon's commands on one device, one after another.
class Worker {
 public:
  // `send` passes the daemon a sign of progress, or the reply to a batch that has overtaken
  // another.
  Worker(CommandReader& reader, std::function<void(const worker::Reply&)> send)
      : reader_(reader), send_(std::move(send)) {}

  worker::Reply Handle(const worker::Command& command, std::vector<UniqueFd> fds);

  bool can_send_ahead() const { return !slots_.empty() && device_->upload_queue() != nullptr; }
  // Uploads a batch before its command reaches Handle. May run concurrently with Handle.
  void SendAhead(const worker::Command& command);

 private:
  struct Slot {
    explicit Slot(UniqueFd fd) : memory(std::move(fd)) {}

    std::mutex mutex;  // Uncontended, since the daemon fills only free slots.
    SharedMemory memory;
    std::unique_ptr<TransferBuffer> transfer;
    size_t peak_bytes = 0;  // Since the last Trim.
  };

  absl::Status Dispatch(const worker::Command& command, std::vector<UniqueFd> fds,
                        worker::Reply& reply);
  absl::Status OpenDevice(const worker::OpenDevice& command, std::vector<UniqueFd> slot_fds);
  absl::Status Load(const worker::LoadModel& command, std::vector<UniqueFd> fds,
                    worker::Reply& reply);
  absl::Status Unload(int model);
  absl::Status Trim(worker::Reply& reply);
  Slot* SlotOf(const worker::RunBatch& command);
  absl::Status RunBatch(const worker::RunBatch& command, worker::Reply& reply);
  absl::Status RunInSlot(const worker::RunBatch& command, Slot& slot, worker::BatchResult& result);
  absl::StatusOr<Timings> RunPlans(const worker::RunBatch& command, Session& session, Slot& slot,
                                   worker::BatchResult& result);
  absl::StatusOr<Timings> RunSegments(const worker::RunBatch& command, Session& session, Slot& slot,
                                      worker::BatchResult& result);

  // Refuses a batch that would take more host memory than its command allows.
  absl::Status CheckRoom(const worker::RunBatch& command, const Slot& slot, size_t transfer_bytes,
                         size_t arena_bytes);
  // Runs the batches that overtake the running one, which belongs to `paused`.
  void Yield(const Session& paused);

  CommandReader& reader_;
  std::function<void(const worker::Reply&)> send_;
  // Of the command that is being carried out.
  struct Current {
    uint64_t id = 0;
    bool has_overtaken = false;
    int64_t paused_ns = 0;
    size_t wanted_bytes = 0;
  } current_;
  std::unique_ptr<Device> device_;
  std::deque<Slot> slots_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();  // For all loaded models.
  Arena spare_arena_;                                         // For batches that overtake.
  std::map<int, std::unique_ptr<Session>> sessions_;
  std::unique_ptr<ModelLoader> loader_;  // While a load is unfinished.
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_WORKER_WORKER_H_
