#include "server/kserve/photo_request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/vision/postprocess/frigate.h"

namespace inferry {
namespace {

// Forms and some clients have only strings. An empty one counts as absent.
absl::StatusOr<double> NumberParameter(const inference::ModelInferRequest& request, const char* key,
                                       double absent, int low, int high) {
  const auto found = request.parameters().find(key);
  if (found == request.parameters().end()) return absent;
  const inference::InferParameter& given = found->second;
  if (given.has_string_param() && given.string_param().empty()) return absent;
  double value = given.has_double_param()   ? given.double_param()
                 : given.has_int64_param()  ? static_cast<double>(given.int64_param())
                 : given.has_uint64_param() ? static_cast<double>(given.uint64_param())
                                            : NAN;
  if (given.has_string_param() && !absl::SimpleAtod(given.string_param(), &value)) value = NAN;
  if (value >= low && value <= high) return value;
  return InvalidArgument(
      key, " is ", given.has_string_param() ? Quoted(given.string_param()) : absl::StrCat(value),
      "; it must be a number from ", low, " to ", high);
}

// In raw form, an element of BYTES has its length in front.
absl::StatusOr<ByteSpans> OnlyElement(const ByteSpans& raw) {
  std::string prefix;
  ByteSpanReader reader(raw);
  uint32_t length = 0;
  reader.Take(sizeof(length), [&](auto part) { absl::StrAppend(&prefix, AsChars(part)); });
  prefix.copy(reinterpret_cast<char*>(&length), sizeof(length));
  ByteSpans element;
  if (prefix.size() == sizeof(length) &&
      reader.Take(length, [&](auto part) { element.push_back(part); }) && reader.AtEnd())
    return element;
  return InvalidArgument("the photo's raw contents have ", TotalSize(raw),
                         " bytes, and must be its length in 4 bytes followed by the file");
}

absl::StatusOr<ByteSpans> PhotoOf(const inference::ModelInferRequest& request,
                                  absl::Span<const ByteSpans> raw_inputs) {
  const auto& input = request.inputs(0);
  const size_t raw_count =
      raw_inputs.empty() ? request.raw_input_contents_size() : raw_inputs.size();
  if (request.inputs_size() != 1 || raw_count + input.contents().bytes_contents_size() != 1 ||
      std::ranges::count(input.shape(), 1) != input.shape_size())
    return InvalidArgument("a request with a photo has one input, of type BYTES and shape [1], ",
                           "that holds one file; send each photo by itself");
  if (raw_count == 0) return ByteSpans{AsBytes(input.contents().bytes_contents(0))};
  return OnlyElement(raw_inputs.empty() ? ByteSpans{AsBytes(request.raw_input_contents(0))}
                                        : raw_inputs[0]);
}

}  // namespace

bool IsPhotoRequest(const inference::ModelInferRequest& request) {
  return std::ranges::any_of(request.inputs(),
                             [](const auto& input) { return input.datatype() == "BYTES"; });
}

absl::string_view PhotoRequest::File(std::string& storage) const {
  if (photo.size() > 1) {
    storage.reserve(TotalSize(photo));
    for (const auto& piece : photo) absl::StrAppend(&storage, AsChars(piece));
  }
  const absl::string_view file = photo.size() == 1 ? AsChars(photo[0]) : storage;
  if (ImageFile::Recognizes(file)) return file;
  const size_t start = absl::StartsWith(file, "data:") ? file.find(',') + 1 : 0;
  std::string decoded;
  constexpr size_t kShortestFile = 16;  // Short words happen to be base64.
  if (!absl::Base64Unescape(file.substr(start), &decoded) || decoded.size() < kShortestFile)
    return file;
  return storage = std::move(decoded);
}

absl::StatusOr<PhotoRequest> DecodePhotoRequest(const inference::ModelInferRequest& request,
                                                absl::Span<const ByteSpans> raw_inputs,
                                                const ServedModel& model, PhotoClient client) {
  const VisionConfig& vision = model.photo;
  PhotoRequest decoded = {.decoding = vision.options};
  decoded.wants_answer = request.outputs().empty()
                             ? vision.decoder != nullptr
                             : std::ranges::any_of(request.outputs(), [](const auto& output) {
                                 return output.name() == kAnswerOutput;
                               });
  RETURN_IF_ERROR(Annotate(decoded.wants_answer ? vision.status() : vision.input.status(),
                           "it cannot take a photo"));
  ASSIGN_OR_RETURN(decoded.photo, PhotoOf(request, raw_inputs));
  ASSIGN_OR_RETURN(decoded.options,
                   DecodeOptions(request, model, decoded.wants_answer ? kAnswerOutput : nullptr));
  PostprocessOptions& decoding = decoded.decoding;
  const bool is_detector = vision.decoder != nullptr && vision.decoder->is_detector;
  decoded.is_for_frigate = is_detector && client == PhotoClient::kFrigate;
  if (decoded.is_for_frigate ||
      (is_detector && client == PhotoClient::kDeepStack && !model.settings.photo.has_max_results()))
    decoding.max_results = std::min(decoding.max_results, kMostFrigateResults);
  ASSIGN_OR_RETURN(decoding.min_confidence,
                   NumberParameter(request, "min_confidence", decoding.min_confidence, 0, 1));
  ASSIGN_OR_RETURN(const double max_results,
                   NumberParameter(request, "max_results",
                                   static_cast<double>(decoding.max_results), 1, kMostResults));
  if (max_results != std::floor(max_results))
    return InvalidArgument("max_results is ", max_results, "; it must be a whole number");
  decoding.max_results = static_cast<size_t>(max_results);
  return decoded;
}

}  // namespace inferry
