// Speaks the worker's protocol with no device behind it, and has faults on request.

#include "tests/scheduler/fake_worker.h"

#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/tensor/batch_layout.h"
#include "scheduler/ipc/channel.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/ipc/shared_memory.h"

namespace inferry {
namespace {

constexpr std::chrono::milliseconds kSlowRun(600);

class FakeWorker {
 public:
  absl::Status Serve() {
    while (true) {
      worker::Command command;
      ASSIGN_OR_RETURN(std::vector<UniqueFd> fds, channel_.Receive(command));
      worker::Reply reply;
      reply.set_id(command.id());
      WriteStatus(command.has_open_device()     ? Open(command.open_device(), fds)
                  : command.has_load_model()    ? Load(command.load_model(), fds[0], reply)
                  : command.has_read_metadata() ? ReadMetadata()
                  : command.has_unload_model()  ? Unload(command.unload_model().model())
                                                : Run(command.run_batch(), reply),
                  reply);
      reply.set_device_memory_bytes(models_.size() * kFakeModelBytes);
      RETURN_IF_ERROR(channel_.Send(reply, std::exchange(stray_fds_, {})));
    }
  }

 private:
  bool IsOn(const char* name) const { return access((icd_ + name).c_str(), F_OK) == 0; }

  void HoldWhile(const char* name) const {
    if (IsOn(name)) std::ofstream(icd_ + name + kReached).flush();
    while (IsOn(name)) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }

  absl::Status Open(const worker::OpenDevice& command, std::vector<UniqueFd>& fds) {
    icd_ = command.icd();
    is_compiler_ = command.low_priority();
    for (UniqueFd& fd : fds) slots_.emplace_back(std::move(fd));
    return IsOn(kUnplugged) ? absl::InternalError("the device is unplugged") : absl::OkStatus();
  }

  absl::Status ReadMetadata() const {
    if (unlink((icd_ + kKilledInMetadata).c_str()) == 0) kill(getpid(), SIGKILL);
    return absl::OkStatus();
  }

  absl::Status Unload(int model) {
    models_.erase(model);
    return absl::OkStatus();
  }

  absl::Status Load(const worker::LoadModel& command, const UniqueFd& fd, worker::Reply& reply) {
    if (command.in_background() && IsOn(kHoldBackground)) {
      std::ofstream(icd_ + kHoldBackground + kReached).flush();
      reply.set_unfinished(true);
      return absl::OkStatus();
    }
    HoldWhile(is_compiler_ ? kHoldCompile : kHoldLoad);
    ASSIGN_OR_RETURN(const Mapping file, Mapping::ReadOnly(fd.get()));
    const absl::string_view text = AsChars(file.bytes());
    if (text == kCrashingModel || (text == kFragileModel && IsOn(kFragile) && !is_compiler_))
      _exit(4);
    if (IsOn(kFull)) return absl::ResourceExhaustedError("no memory");
    if (text == kAlwaysHangsModel || text == kHangsWithNoWayOutModel ||
        (text == kHangsTwiceModel && ReadFile(icd_ + kHungBuilds).value_or("").size() < 2)) {
      std::ofstream(icd_ + kHungBuilds, std::ios::app) << 'x';
      reply.set_has_hung_build(true);
      return text == kHangsWithNoWayOutModel ? absl::InternalError("the build hangs")
                                             : absl::FailedPreconditionError("the build hangs");
    }
    models_.insert(command.model());
    const char* output = IsOn(kOtherTensors) && !is_compiler_ ? "z" : "y";
    *reply.mutable_signature() = ToMessage(
        Signature{{{"x", DType::kFloat32, {1}}}, {{output, DType::kFloat32, {1, kDynamic}}}, true});
    if (text == kUnsampledModel) return absl::OkStatus();
    reply.mutable_sample()->set_items(1);
    WriteShapes({{1}}, *reply.mutable_sample()->mutable_inputs());
    if (text == kSlowModel) std::this_thread::sleep_for(kSlowRun);
    reply.set_sample_ns(text == kSlowModel ? std::chrono::nanoseconds(kSlowRun).count() : 50000);
    return absl::OkStatus();
  }

  absl::Status Run(const worker::RunBatch& command, worker::Reply& reply) {
    HoldWhile(kHoldBatch);
    if (!models_.contains(command.model())) _exit(5);
    if (IsOn(kBroken)) return absl::InternalError("the device is broken");
    SharedMemory& slot = slots_[command.slot()];
    const int64_t items = command.parts(0).items();
    const size_t output_offset =
        RoundUp<size_t>(items * sizeof(float), kTensorAlignment) + kBufferSlack;
    RETURN_IF_ERROR(slot.Reserve(2 * output_offset));
    const auto* inputs = reinterpret_cast<const float*>(slot.bytes().data());
    auto* outputs = reinterpret_cast<float*>(slot.bytes().data() + output_offset);
    Shape shape = {1, 1};
    for (int64_t i = 0; i < items; ++i) {
      if (inputs[i] == kCrashInput) _exit(3);
      if (inputs[i] == kHangInput) sleep(600);
      if (inputs[i] == kKillInput) raise(SIGKILL);
      if (inputs[i] == kDeviceErrorInput) return absl::InternalError("the device fell over");
      if (inputs[i] == kFitsOnlyAloneInput && items > 1)
        return absl::ResourceExhaustedError("too large");
      if (inputs[i] == kWrongShapeInput) shape = {5, 5};
      if (inputs[i] == kPastTheSlotInput) shape = {1, 100000000};
      if (inputs[i] == kGarbageInput) send(channel_.fd(), "\xff\xff\xff", 3, MSG_NOSIGNAL);
      if (inputs[i] == kWrongIdInput) reply.set_id(reply.id() + 1);
      if (inputs[i] == kWildTimesInput) {
        reply.mutable_batch()->set_h2d_ns(-5);
        reply.mutable_batch()->set_compute_ns(INT64_MAX);
        reply.mutable_batch()->set_worker_ns(INT64_MAX);
      }
      if (inputs[i] == kStrayFdsInput) stray_fds_ = {slot.fd(), slot.fd()};
      if (inputs[i] == kSlowInput) std::this_thread::sleep_for(kSlowRun);
      outputs[i] = 2 * inputs[i];
    }
    WriteShapes({shape}, *reply.mutable_batch()->add_parts()->mutable_outputs());
    return absl::OkStatus();
  }

  Channel channel_{UniqueFd(kWorkerChannelFd)};
  std::string icd_;
  bool is_compiler_ = false;
  std::vector<SharedMemory> slots_;
  std::set<int> models_;
  std::vector<int> stray_fds_;
};

}  // namespace
}  // namespace inferry

int main() { return absl::IsUnavailable(inferry::FakeWorker().Serve()) ? 0 : 1; }
