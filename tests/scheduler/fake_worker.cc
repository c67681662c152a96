// Speaks the worker's protocol with no device behind it. While a file exists at the path that it
// is given as its ICD, it opens no device; one at that path plus ".full" makes it load no model.

#include "tests/scheduler/fake_worker.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "engine/core/batch_layout.h"
#include "engine/core/status_macros.h"
#include "scheduler/ipc/channel.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/ipc/shared_memory.h"

namespace inferry {
namespace {

Signature DoublerSignature() {
  return {{{"x", DType::kFloat32, {1}}}, {{"y", DType::kFloat32, {1}}}, true};
}

absl::Status Run(const worker::RunBatch& command, SharedMemory& slot, worker::BatchResult& result) {
  const int64_t items = command.parts(0).items();
  const size_t output_offset = RoundUp<size_t>(items * sizeof(float), kTensorAlignment);
  RETURN_IF_ERROR(slot.Reserve(2 * output_offset));
  const auto* inputs = reinterpret_cast<const float*>(slot.bytes().data());
  auto* outputs = reinterpret_cast<float*>(slot.bytes().data() + output_offset);
  Shape shape = {1};
  for (int64_t i = 0; i < items; ++i) {
    if (inputs[i] == kCrashInput) _exit(3);
    if (inputs[i] == kHangInput) sleep(600);
    if (inputs[i] == kWrongShapeInput) shape = {1000000};
    if (inputs[i] == kDeviceErrorInput) return absl::InternalError("the device fell over");
    if (inputs[i] == kFitsOnlyAloneInput && items > 1)
      return absl::ResourceExhaustedError("too large");
    outputs[i] = 2 * inputs[i];
  }
  WriteShapes({shape}, *result.add_parts()->mutable_outputs());
  return absl::OkStatus();
}

absl::Status Serve() {
  Channel channel{UniqueFd(kWorkerChannelFd)};
  std::vector<SharedMemory> slots;
  std::string full;
  while (true) {
    worker::Command command;
    ASSIGN_OR_RETURN(std::vector<UniqueFd> fds, channel.Receive(command));
    worker::Reply reply;
    reply.set_id(command.id());
    if (command.has_open_device()) {
      if (access(command.open_device().icd().c_str(), F_OK) == 0)
        WriteStatus(absl::InternalError("the device is unplugged"), reply);
      full = command.open_device().icd() + ".full";
      for (UniqueFd& fd : fds) slots.emplace_back(std::move(fd));
    } else if (command.has_load_model()) {
      ASSIGN_OR_RETURN(const Mapping file, Mapping::ReadOnly(fds[0].get()));
      if (AsChars(file.bytes()) == kCrashingModel) _exit(4);
      if (access(full.c_str(), F_OK) == 0)
        WriteStatus(absl::ResourceExhaustedError("no memory"), reply);
      *reply.mutable_signature() = ToMessage(DoublerSignature());
    } else {
      WriteStatus(
          Run(command.run_batch(), slots[command.run_batch().slot()], *reply.mutable_batch()),
          reply);
    }
    RETURN_IF_ERROR(channel.Send(reply));
  }
}

}  // namespace
}  // namespace inferry

int main() { return absl::IsUnavailable(inferry::Serve()) ? 0 : 1; }
