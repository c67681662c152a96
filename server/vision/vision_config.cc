#include "server/vision/vision_config.h"

#include <algorithm>
#include <utility>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"
#include "server/base/labels.h"
#include "server/vision/input_settings.h"

namespace inferry {
namespace {

absl::Status AsPrecondition(const absl::Status& status) {
  return status.ok() ? status : absl::FailedPreconditionError(status.message());
}

bool GivesOneRow(const Signature& signature) {
  if (signature.outputs.size() != 1) return false;
  const Shape& shape = signature.outputs[0].shape;
  return std::ranges::count(shape, 1) + 1 >= Rank(shape);
}

// Null if nothing says.
absl::StatusOr<const Postprocessor*> ChoosePostprocessor(const Signature& signature,
                                                         const VisionConfig& vision,
                                                         const config::Photo& settings) {
  if (settings.has_decoder()) return FindPostprocessor(settings.decoder());
  if (const std::string& kind = vision.metadata.decoder; !kind.empty()) {
    if (const auto decoder = FindPostprocessor(kind); decoder.ok()) return *decoder;
    return InvalidArgument("no decoder reads a model of the kind ", Quoted(kind),
                           "; ask for its outputs by name");
  }
  return !vision.labels.empty() && GivesOneRow(signature) ? &kClassesPostprocessor : nullptr;
}

ValueKind ChooseScores(const Signature& signature, const FileMetadata& metadata,
                       const config::Photo& settings) {
  if (settings.scores() == config::Scores::probabilities) return ValueKind::kProbabilities;
  if (settings.scores() == config::Scores::logits) return ValueKind::kLogits;
  if (settings.scores() == config::Scores::class_numbers) return ValueKind::kClassNumbers;
  if (signature.outputs.size() != 1) return ValueKind::kUnknown;
  const bool is_quantized =
      !metadata.output_quantization.empty() && metadata.output_quantization[0].scale > 0;
  return IsIntegral(signature.outputs[0].dtype) && !is_quantized ? ValueKind::kClassNumbers
                                                                 : signature.outputs[0].kind;
}

PostprocessOptions ChooseOptions(const Signature& signature, const FileMetadata& metadata,
                                 const config::Photo& settings, const Postprocessor& defaults) {
  PostprocessOptions options = {
      .min_confidence =
          settings.has_min_confidence() ? settings.min_confidence() : defaults.min_confidence,
      .max_results = static_cast<size_t>(settings.has_max_results() ? settings.max_results()
                                                                    : defaults.max_results),
      .scores = ChooseScores(signature, metadata, settings)};
  if (settings.has_iou_threshold()) options.iou_threshold = settings.iou_threshold();
  if (settings.has_blank()) options.blank = settings.blank();
  if (config::Photo::YoloHead head = settings.yolo_head();
      settings.has_yolo_head() || config::Photo::YoloHead_Parse(metadata.yolo_head, &head))
    options.yolo_head = head;
  return options;
}

absl::Status TryOnZeros(const Signature& signature, const VisionConfig& vision, int64_t open_size) {
  std::vector<Tensor> outputs;
  for (const TensorSpec& spec : signature.outputs) {
    Shape shape = spec.shape;
    if (!shape.empty() && shape[0] == kDynamic) shape[0] = 1;
    std::ranges::replace(shape, kDynamic, open_size);
    RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
    outputs.emplace_back(spec.dtype, shape);
  }
  return vision.Decode(std::move(outputs), vision.input->Frame({1, 1}), vision.options).status();
}

// So that shapes and labels that do not fit are known when the model loads. An error that changes
// with the dynamic sizes may be due to them, and is left for a photo to show.
absl::Status CheckOutputs(const Signature& signature, const VisionConfig& vision) {
  const absl::Status status = TryOnZeros(signature, vision, 7);
  return status.ok() || status == TryOnZeros(signature, vision, 11) ? status : absl::OkStatus();
}

}  // namespace

VisionConfig VisionConfig::Make(const Signature& signature, const FileMetadata& metadata,
                                const config::Photo& settings, std::vector<std::string> labels) {
  VisionConfig vision = {.metadata = metadata, .labels = std::move(labels)};
  const std::string label_file = std::exchange(vision.metadata.label_file, {});
  if (auto own = std::exchange(vision.metadata.labels, {}); vision.labels.empty()) {
    auto parsed = label_file.empty() ? std::move(own) : ParseLabels(label_file);
    vision.decoding = Annotate(parsed.status(), "the labels in its file");
    if (parsed.ok()) vision.labels = *std::move(parsed);
    if (!metadata.trouble.empty())
      vision.decoding = InvalidArgument(metadata.trouble, "; give it a file of labels");
  }
  const absl::StatusOr<const Postprocessor*> decoder =
      ChoosePostprocessor(signature, vision, settings);
  vision.decoder = decoder.value_or(nullptr);
  vision.decoding.Update(decoder.status());
  vision.is_meant = !metadata.trouble.empty() || settings.has_decoder() ||
                    (vision.decoder != nullptr && !metadata.channels.empty());

  // A row of scores is a classifier's, also before it has labels.
  const Postprocessor defaults = vision.decoder != nullptr ? *vision.decoder
                                 : GivesOneRow(signature)  ? kClassesPostprocessor
                                                           : Postprocessor{};
  vision.options = ChooseOptions(signature, metadata, settings, defaults);
  MissingSettings missing;
  if (decoder.ok() && vision.decoder == nullptr)
    missing.Add("decoder: \"classes\"", "decoder is one of " + PostprocessorNames());
  if (defaults.needs_score_kind && vision.options.scores == ValueKind::kUnknown &&
      signature.outputs.size() == 1)
    missing.Add("scores: probabilities", "scores is probabilities, logits or class_numbers");
  vision.decoding.Update(missing.status());
  vision.input = ResolveImageInput(signature, metadata, settings, defaults, missing);
  if (!vision.input.ok()) {
    vision.input = AsPrecondition(metadata.trouble.empty()
                                      ? vision.input.status()
                                      : Annotate(vision.input.status(), metadata.trouble));
  }
  vision.is_meant |=
      settings.ByteSizeLong() > 0 && (vision.decoder != nullptr || !vision.input.ok());
  vision.options.is_channels_first = vision.input.ok() && vision.input->is_channels_first;
  if (vision.status().ok()) vision.decoding = CheckOutputs(signature, vision);
  vision.decoding = AsPrecondition(vision.decoding);
  return vision;
}

void VisionConfig::Probe(const Runner& run) {
  if (!status().ok() || decoder != &kCtcPostprocessor || options.blank) return;
  constexpr Size kLine = {320, 32};
  absl::Status failure;
  for (const uint8_t paper : {255, 0}) {
    const absl::StatusOr<Tensor> picture = input->Uniform(kLine, paper);
    const absl::StatusOr<std::vector<Tensor>> outputs =
        picture.ok() ? run(*picture) : picture.status();
    failure.Update(outputs.status());
    if (outputs.ok()) options.blank = FindCtcBlank(Read(*outputs, input->Frame(kLine), options));
    if (options.blank) return;
  }
  MissingSettings missing;
  missing.Add("blank: first", "an empty picture does not show if the blank class is first or last");
  decoding = missing.status();
  if (!failure.ok())
    decoding = Annotate(decoding, absl::StrCat("a trial run failed (", failure.message(), ")"));
}

absl::StatusOr<Predictions> VisionConfig::Decode(std::vector<Tensor> outputs,
                                                 const ImageTransform& transform,
                                                 const PostprocessOptions& chosen) const {
  return decoder->decode(Read(std::move(outputs), transform, chosen));
}

ModelOutputs VisionConfig::Read(std::vector<Tensor> outputs, const ImageTransform& transform,
                                const PostprocessOptions& chosen) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto [scale, zero_point] = i < metadata.output_quantization.size()
                                         ? metadata.output_quantization[i]
                                         : FileMetadata::QuantParams{};
    if (!IsIntegral(outputs[i].dtype())) {
      outputs[i] = ToFloats(outputs[i]);
    } else if (scale > 0) {
      outputs[i] = ToFloats(outputs[i], {{scale}, {zero_point}});
    }
  }
  return {std::move(outputs), transform, chosen, metadata, labels, decoder->name};
}

}  // namespace inferry
