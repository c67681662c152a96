#include "server/service/photo_call.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "server/base/within_memory.h"
#include "server/vision/postprocess/answer.h"
#include "server/vision/postprocess/frigate.h"

namespace inferry {
namespace {

// The job or the request that has its turn keeps it alive.
class RunningCall : public std::enable_shared_from_this<RunningCall> {
 public:
  RunningCall(PhotoCall call, PhotoPool& pool, Scheduler& scheduler)
      : call_(std::move(call)), pool_(pool), scheduler_(scheduler) {}

  void Start() {
    const absl::Status status =
        pool_.Admit(call_.held_bytes, [self = shared_from_this()] { self->Submit(); });
    if (!status.ok()) End(status);
  }

 private:
  const VisionConfig& vision() const { return call_.model.photo; }

  void End(const absl::StatusOr<Response>& result) const { call_.done(result); }

  absl::Status CheckStillWanted() const {
    if (pool_.is_overdue()) return absl::UnavailableError("the server is shutting down");
    if (call_.cancelled != nullptr && *call_.cancelled)
      return absl::CancelledError("the client cancelled the request");
    if (Clock::now() > call_.urgency.deadline)
      return absl::DeadlineExceededError(
          "the deadline passed while the photo waited to be decoded");
    return absl::OkStatus();
  }

  absl::Status ReadPhoto() {
    const TimePoint start = Clock::now();
    RETURN_IF_ERROR(CheckStillWanted());
    std::string storage;
    ASSIGN_OR_RETURN(const auto file,
                     ImageFile::Open(call_.request.File(storage), call_.max_megapixels));
    framing_ = vision().input->Frame(file->size());
    ASSIGN_OR_RETURN(input_, vision().input->Read(*file, framing_));
    reading_time_ = Clock::now() - start;
    return absl::OkStatus();
  }

  void Submit() {
    if (const absl::Status status = WithinMemory([&] { return ReadPhoto(); }); !status.ok())
      return End(status);
    const auto held_bytes = call_.held_bytes + static_cast<int64_t>(input_.bytes().size());
    const auto done = [self = shared_from_this()](const auto& result) { self->OnComputed(result); };
    scheduler_.Submit(*call_.model.hosted,
                      std::make_unique<Request>(Request{.shape = {1, {input_.shape()}},
                                                        .inputs = {{input_.bytes()}},
                                                        .done = done,
                                                        .urgency = call_.urgency,
                                                        .cancelled = call_.cancelled,
                                                        .held_bytes = held_bytes}));
  }

  // This is the scheduler's thread, which has time only for a copy.
  void OnComputed(const absl::StatusOr<Response>& result) {
    if (!result.ok()) return End(result);
    const absl::Status status =
        EncodeResponse(*result, call_.model, call_.request.options.outputs, call_.message);
    if (!status.ok()) return End(status);
    (*call_.message.mutable_parameters())["photo_us"].set_int64_param(reading_time_.count() / 1000);
    if (!call_.request.wants_answer) return End(result);
    output_bytes_.resize(result->outputs.size());
    for (size_t i = 0; i < output_bytes_.size(); ++i) {
      result->outputs[i].AppendTo(output_bytes_[i]);
      outputs_.emplace_back(call_.model.signature().outputs[i].dtype, result->outputs[i].shape,
                            reinterpret_cast<std::byte*>(output_bytes_[i].data()));
    }
    device_ = std::string(result->device);
    times_ = *result;
    times_.outputs.clear();
    times_.device = device_;
    pool_.Continue([self = shared_from_this()] {
      const absl::Status answered = WithinMemory([&] { return self->AddAnswer(); });
      return answered.ok() ? self->End(self->times_) : self->End(answered);
    });
  }

  absl::Status AddAnswer() {
    ASSIGN_OR_RETURN(Predictions predictions,
                     vision().Decode(outputs_, framing_, call_.request.decoding));
    if (call_.request.is_for_frigate) OrderForFrigate(predictions.list, vision().labels);
    const std::string json = WriteAnswer(predictions, vision().labels,
                                         {.model = call_.model.settings.name,
                                          .decoder = vision().decoder->name,
                                          .device = device_,
                                          .photo = framing_.photo,
                                          .inference = Duration(times_.worker_ns),
                                          .whole = Clock::now() - call_.start});
    auto& output = *call_.message.add_outputs();
    output.set_name(kAnswerOutput);
    output.set_datatype("BYTES");
    output.add_shape(1);
    const auto length = static_cast<uint32_t>(json.size());
    call_.message.add_raw_output_contents()
        ->append(reinterpret_cast<const char*>(&length), sizeof(length))
        .append(json);
    return absl::OkStatus();
  }

  PhotoCall call_;
  PhotoPool& pool_;
  Scheduler& scheduler_;
  ImageTransform framing_;
  Tensor input_{DType::kUint8, Shape{0}};
  Duration reading_time_{};
  std::vector<std::string> output_bytes_;
  std::vector<Tensor> outputs_;  // Over those.
  std::string device_;
  Response times_;
};

}  // namespace

void StartPhotoCall(PhotoCall call, PhotoPool& pool, Scheduler& scheduler) {
  std::make_shared<RunningCall>(std::move(call), pool, scheduler)->Start();
}

}  // namespace inferry
