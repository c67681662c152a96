// What clients send: inference requests as gRPC carries them, and HTTP bodies.
#include <algorithm>
#include <list>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "server/frontends/http/form.h"
#include "server/frontends/http/json_reader.h"
#include "server/frontends/http/json_writer.h"
#include "server/frontends/net/compression.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/photo_request.h"
#include "server/kserve/split_request.h"
#include "tests/fuzz/targets.h"

namespace inferry::fuzz {
namespace {

constexpr size_t kBodyLimit = size_t{1} << 20;

struct FixedModel {
  explicit FixedModel(Signature signature) {
    hosted.signature = std::move(signature);
    served.hosted = &hosted;
    served.settings.photo.set_decoder("classes");
    Require(served.ArrangePorts().ok());
    served.PrepareForPhotos();
  }

  HostedModel hosted;
  ServedModel served;
};

// One that takes photos, one with two inputs, and one for each type.
const std::list<FixedModel>& Models() {
  static const std::list<FixedModel>* const all = [] {
    auto* models = new std::list<FixedModel>;
    const TensorSpec scores = {"y", DType::kFloat32, {1, 4}};
    models->emplace_back(
        Signature{{{"x", DType::kUint8, {1, kDynamic, kDynamic, 3}}}, {scores}, true});
    models->emplace_back(Signature{
        {{"x", DType::kFloat32, {1, kDynamic}}, {"z", DType::kInt64, {1}}}, {scores}, true});
    for (int type = 0; type <= static_cast<int>(DType::kBool); ++type) {
      const auto dtype = static_cast<DType>(type);
      models->emplace_back(Signature{{{"x", dtype, {kDynamic, kDynamic}}}, {{"y", dtype, {2, 3}}}});
    }
    return models;
  }();
  return *all;
}

// The scheduler copies by the shape, and trusts that the bytes are there.
void CheckInputs(const DecodedRequest& decoded, const Signature& signature) {
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    std::string copy;
    for (const auto piece : decoded.inputs[i]) copy.append(AsChars(piece).data(), piece.size());
    const Shape shape = StackedShape(signature, decoded.shape.inputs[i], decoded.shape.items);
    Require(copy.size() == ByteCount(signature.inputs[i].dtype, shape));
  }
}

// The outputs hold bytes of the input, so that odd values are ranked and written too.
void Answer(const DecodedRequest& decoded, const ServedModel& model, absl::string_view input) {
  const TensorSpec& spec = model.signature().outputs[0];
  Tensor output(spec.dtype, spec.shape);
  const auto filling = AsBytes(input).last(std::min(input.size(), output.bytes().size()));
  std::ranges::copy(filling, output.mutable_bytes().begin());
  inference::ModelInferResponse message;
  const Response response = {.outputs = {{spec.shape, spec.shape, output.bytes()}}};
  if (EncodeResponse(response, model, decoded.options.outputs, message).ok())
    WriteInferResponse(message, [](const std::string&) { return false; });
}

bool IsValid(const inference::ModelInferRequest& request, absl::Span<const ByteSpans> raw_inputs,
             absl::string_view input) {
  if (IsPhotoRequest(request)) {
    const auto photo = DecodePhotoRequest(request, raw_inputs, Models().front().served);
    std::string storage;
    if (photo.ok()) photo->File(storage);
    return photo.ok();
  }
  return std::ranges::any_of(Models(), [&](const FixedModel& model) {
    const auto decoded = DecodeRequest(request, raw_inputs, model.served);
    if (!decoded.ok()) return false;
    CheckInputs(*decoded, model.hosted.signature);
    Answer(*decoded, model.served, input);
    return true;
  });
}

// Our own split of a message must find what protobuf does.
void CheckSplit(absl::string_view input, const inference::ModelInferRequest* whole) {
  ByteSpans pieces;
  const size_t step = input.size() % 13 + 1;
  for (size_t start = 0; start < input.size(); start += step)
    pieces.push_back(AsBytes(input.substr(start, step)));
  const std::optional<SplitRequest> split = SplitOffRawInputs(pieces);
  if (!split || whole == nullptr) return;
  inference::ModelInferRequest rest;
  Require(rest.ParseFromString(split->other_fields) && rest.inputs_size() == whole->inputs_size());
  Require(std::ranges::equal(split->raw_inputs, whole->raw_input_contents(), {}, TotalSize,
                             &std::string::size));
}

}  // namespace

const google::protobuf::Message& RequestSchema() {
  return inference::ModelInferRequest::default_instance();
}

bool FuzzRequest(absl::string_view input) {
  inference::ModelInferRequest request;
  const bool is_message = request.ParseFromArray(input.data(), static_cast<int>(input.size()));
  CheckSplit(input, is_message ? &request : nullptr);
  return is_message && IsValid(request, {}, input);
}

// The first line is the Content-Type. A zero byte stands between JSON and binary tensors.
bool FuzzHttpBody(absl::string_view input) {
  const absl::string_view header = input.substr(0, input.find('\n'));
  std::string body(absl::ClippedSubstr(input, header.size() + 1));
  PercentDecoded(header);
  AcceptedEncoding({.headers = {{"accept-encoding", std::string(header)}}});
  if (IsForm(header)) return ReadForm(header, body).ok();
  if (header == "gzip") return Decompress(body, kBodyLimit).ok();
  if (header == "repository") return ReadRepositoryBody(body).ok();

  InferBody read;
  const size_t json_size = std::min(body.find('\0'), body.size());
  if (!ReadInferBody(body.erase(json_size, 1), json_size, kBodyLimit, read).ok()) return false;
  std::vector<ByteSpans> raw_inputs;
  raw_inputs.reserve(read.raw_inputs.size());
  for (const absl::string_view raw : read.raw_inputs) raw_inputs.push_back({AsBytes(raw)});
  return IsValid(read.request, raw_inputs, input);
}

}  // namespace inferry::fuzz
