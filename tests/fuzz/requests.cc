// What clients send: inference requests as gRPC carries them, and HTTP bodies.
#include <algorithm>
#include <list>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/tensor/string_elements.h"
#include "server/frontends/http/form.h"
#include "server/frontends/http/json_reader.h"
#include "server/frontends/http/json_writer.h"
#include "server/frontends/net/compression.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/split_request.h"
#include "server/stages/stages.h"
#include "tests/fuzz/targets.h"

namespace inferry::fuzz {
namespace {

constexpr size_t kBodyLimit = size_t{1} << 20;

struct FixedModel {
  explicit FixedModel(Signature signature) {
    hosted.signature = std::move(signature);
    served.hosted = &hosted;
    served.settings.photo.set_decoder("classes");
    Require(served.Configure().ok());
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
void CheckInputs(const Request& bound, const Signature& signature) {
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const std::string copy = Concatenate(bound.inputs[i]);
    const Shape shape = StackedShape(signature, bound.shape.inputs[i], bound.shape.items);
    Require(copy.size() == ByteCount(signature.inputs[i].dtype, shape));
  }
}

// The outputs hold bytes of the input, so that odd values are ranked and written too.
void Answer(const InferRequest& request, const ServedModel& model, absl::string_view input) {
  const TensorSpec& spec = model.signature().outputs[0];
  Tensor output(spec.dtype, spec.shape);
  const auto filling = AsBytes(input).last(std::min(input.size(), output.bytes().size()));
  std::ranges::copy(filling, output.mutable_bytes().begin());
  InferResponse response = {{InferTensor::Of(spec.name, output)}};
  if (!model.ports.FromModel(request.outputs, response).ok()) return;
  inference::ModelInferResponse message;
  kserve::EncodeResponse(std::move(response), message);
  WriteInferResponse(message, [](const std::string&) { return false; });
}

bool IsValid(const inference::ModelInferRequest& message, std::vector<ByteSpans> raw_inputs,
             absl::string_view input) {
  const auto decoded = kserve::DecodeRequest(message, {.raw_inputs = std::move(raw_inputs)});
  if (!decoded.ok()) return false;
  if (std::ranges::any_of(decoded->inputs, &InferTensor::is_bytes)) {
    config::Config config;
    config.set_max_photo_megapixels(0.01);  // Image files have a target of their own.
    MakeImageStage(Models().front().served, config)->Preprocess(*decoded).IgnoreError();
    return decoded->inputs[0].OnlyElement().has_value();
  }
  return std::ranges::any_of(Models(), [&](const FixedModel& model) {
    InferRequest request = *decoded;
    if (!model.served.ports.ToModel({}, request).ok()) return false;
    const auto bound = BindRequest(model.hosted, request);
    if (!bound.ok()) return false;
    CheckInputs(*bound, model.hosted.signature);
    Answer(request, model.served, input);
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
