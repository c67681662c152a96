// Decodes an image into a model's input, and turns the outputs into predictions in JSON.

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/string_elements.h"
#include "server/servable/parameters.h"
#include "server/stages/stages.h"
#include "server/vision/postprocess/answer.h"
#include "server/vision/postprocess/frigate.h"

namespace inferry {
namespace {

bool IsFrom(const InferRequest& request, absl::string_view client) {
  const auto found = request.parameters.find(kClientParameter);
  return found != request.parameters.end() && found->second == Parameter(client);
}

// The image file in one piece, and not in base64. `storage` holds it if that takes a copy.
absl::StatusOr<absl::string_view> FileOf(const InferRequest& request, std::string& storage) {
  const InferTensor& input = request.inputs[0];
  const std::optional<ByteSpans> element = input.OnlyElement();
  if (request.inputs.size() != 1 || std::ranges::count(input.shape, 1) != Rank(input.shape) ||
      !element)
    return InvalidArgument(
        "a request with a photo has one input, of type BYTES and shape [1], that holds one file, "
        "in raw contents after its length in 4 bytes; send each photo by itself");
  const absl::string_view file = Contiguous(*element, storage);
  if (ImageFile::Recognizes(file)) return file;
  const size_t start = absl::StartsWith(file, "data:") ? file.find(',') + 1 : 0;
  std::string decoded;
  constexpr size_t kShortestFile = 16;  // Short words happen to be base64.
  if (!absl::Base64Unescape(file.substr(start), &decoded) || decoded.size() < kShortestFile)
    return file;
  storage = std::move(decoded);
  return storage;
}

class ImageStage final : public HostStage {
 public:
  ImageStage(const ServedModel& model, double max_megapixels)
      : model_(model), vision_(model.vision), max_megapixels_(max_megapixels) {
    if (vision_.decoder != nullptr) signature_.default_outputs = {kAnswerOutput};
  }

  const ServableSignature& signature() const override { return signature_; }

  absl::StatusOr<Preprocessed> Preprocess(const InferRequest& request) const override {
    // Outside the /v1/vision routes, a model with no decoder leaves the name to its own output.
    const bool wants_answer =
        (vision_.decoder != nullptr || request.parameters.contains(kClientParameter) ||
         std::ranges::count(model_.ports.outputs, kAnswerOutput, &ServedPort::name) == 0) &&
        std::ranges::count(request.outputs, kAnswerOutput, &RequestedOutput::name) > 0;
    RETURN_IF_ERROR(Annotate(wants_answer ? vision_.status() : vision_.input.status(),
                             "it cannot take a photo"));
    std::string storage;
    ASSIGN_OR_RETURN(const absl::string_view bytes, FileOf(request, storage));
    ASSIGN_OR_RETURN(const PostprocessOptions options, OptionsOf(request));
    ASSIGN_OR_RETURN(auto file, ImageFile::Open(bytes, max_megapixels_));
    const ImageTransform transform = vision_.input->Frame(file->size());
    const MemoryClaim memory = request.memory.Sibling();
    RETURN_IF_ERROR(memory.Resize(
        std::ssize(storage) + file->WorkingBytes() + vision_.input->BytesToRead(transform),
        "decoding the photo"));
    ASSIGN_OR_RETURN(const Tensor input, vision_.input->Read(*file, transform));
    file.reset();
    memory.Set(std::ssize(input.bytes()));
    Preprocessed result = {.inputs = {InferTensor::Of(model_.signature().inputs[0].name, input)},
                           .memory = memory};
    if (wants_answer)
      result.postprocess =
          std::bind_front(&ImageStage::AddAnswer, this, std::cref(request), transform, options);
    return result;
  }

 private:
  bool is_detector() const { return vision_.decoder != nullptr && vision_.decoder->is_detector; }

  absl::StatusOr<PostprocessOptions> OptionsOf(const InferRequest& request) const {
    PostprocessOptions options = vision_.options;
    if (is_detector() &&
        (IsFrom(request, kFrigateClient) ||
         (IsFrom(request, kDeepStackClient) && !model_.settings.photo.has_max_results())))
      options.max_results = std::min(options.max_results, kMostFrigateResults);
    ASSIGN_OR_RETURN(options.min_confidence,
                     NumberParameter(request, "min_confidence", options.min_confidence, 0, 1));
    ASSIGN_OR_RETURN(const double max_results,
                     NumberParameter(request, "max_results",
                                     static_cast<double>(options.max_results), 1, kMostResults));
    if (max_results != std::floor(max_results))
      return InvalidArgument("max_results is ", max_results, "; it must be a whole number");
    options.max_results = static_cast<size_t>(max_results);
    return options;
  }

  absl::Status AddAnswer(const InferRequest& request, const ImageTransform& transform,
                         const PostprocessOptions& options, InferResponse& response) const {
    ASSIGN_OR_RETURN(Predictions predictions,
                     vision_.Decode(response.Tensors(), transform, options));
    if (is_detector() && IsFrom(request, kFrigateClient))
      OrderForFrigate(predictions.list, vision_.labels);
    response.outputs.push_back(InferTensor::OfString(
        kAnswerOutput, WriteAnswer(predictions, vision_.labels,
                                   {.model = model_.settings.name,
                                    .decoder = vision_.decoder->name,
                                    .device = response.stats.device,
                                    .photo = transform.photo,
                                    .inference = response.stats.worker,
                                    .whole = Clock::now() - request.arrived})));
    return absl::OkStatus();
  }

  const ServedModel& model_;
  const VisionConfig& vision_;
  const double max_megapixels_;
  ServableSignature signature_ = {.takes_bytes = true, .added_outputs = {kAnswerOutput}};
};

}  // namespace

// A model that takes no images gets one too, which tells the client what is missing.
std::unique_ptr<HostStage> MakeImageStage(const ServedModel& model, const config::Config& config) {
  return std::make_unique<ImageStage>(model, config.max_photo_megapixels());
}

}  // namespace inferry
