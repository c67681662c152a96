// The other files that users give: arrays, text vectors, labels, photos and settings.
#include <algorithm>
#include <string>

#include "clients/cli/io/npz.h"
#include "clients/cli/local/verify/text_vectors.h"
#include "engine/tensor/npy.h"
#include "server/base/labels.h"
#include "server/base/text_file.h"
#include "server/config/config.h"
#include "server/model/triton_config.h"
#include "server/vision/codecs/image_file.h"
#include "tests/fuzz/targets.h"

namespace inferry::fuzz {
namespace {

bool AreSame(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.bytes() == b.bytes();
}

}  // namespace

bool FuzzArrays(absl::string_view input) {
  if (IsNpz(input)) return ParseNpz(input).ok();
  const absl::StatusOr<Tensor> tensor = ParseNpy(input);
  if (!tensor.ok()) return false;
  Require(AreSame(*tensor, ParseNpy(input, NpyMemory::kBorrow).value()));
  Require(AreSame(*tensor, ParseNpy(SerializeNpy(*tensor)).value()));
  return true;
}

bool FuzzTextVectors(absl::string_view input) {
  const auto triples = ParseTextVectors(input, 3);
  Require(!triples.ok() || triples->size() % 3 == 0);
  return ParseTextVectors(input, 1).ok();
}

bool FuzzLabels(absl::string_view input) {
  const auto labels = ParseLabels(input);
  if (!labels.ok()) return false;
  // They go into JSON and into protobuf's strings.
  for (const std::string& label : *labels)
    Require(google::protobuf::internal::IsStructurallyValidUTF8(label));
  return true;
}

bool FuzzPhoto(absl::string_view input) {
  Orientation::FromExif(input);
  // A small limit, as a compressed photo of any size fits in a few bytes.
  const auto file = ImageFile::Open(input, 0.25);
  if (!file.ok()) return false;
  const Size target = input.size() % 2 == 0 ? Size{9, 5} : Size{40, 64};
  const absl::StatusOr<Image> image = (*file)->Read(target, input.size() % 3 == 0 ? 0.6 : 1);
  Require(!image.ok() || image->size() == target);
  return image.ok();
}

bool FuzzSettings(absl::string_view input) {
  const absl::StatusOr<config::Config> config = ParseConfig(input, "inferry.textproto");
  if (config.ok() && CheckConfig(*config).ok()) {
    TimeLimitsOf(*config);
    GrpcLimitsOf(*config);
    HttpLimitsOf(*config);
    for (const config::Model& model : config->model()) QueueOptionsOf(model, *config);
  }
  const absl::StatusOr<TritonConfig> triton = TritonConfig::FromJson(std::string(input));
  if (triton.ok()) {
    bool allow_batching = true;
    QueueOptions queue;
    triton->Apply(allow_batching, queue);
  }
  inference::ModelConfig model;
  std::vector<std::string> unknown_keys;
  const bool is_pbtxt = ParseTextProto(input, "config.pbtxt", model, {&unknown_keys}).ok();
  return config.ok() || triton.ok() || is_pbtxt;
}

}  // namespace inferry::fuzz
