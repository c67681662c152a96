#ifndef INFERRY_SERVER_MODEL_PORTS_H_
#define INFERRY_SERVER_MODEL_PORTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "engine/tensor/signature.h"
#include "server/model/model_settings.h"
#include "server/servable/servable.h"

namespace inferry {

// An input or an output as clients see it, which a Triton config may narrow or reshape.
struct ServedPort {
  std::string name;
  std::optional<DType> dtype;     // As in InferTensor.
  Shape shape;                    // With the batch axis.
  std::optional<Shape> reshaped;  // The model's shape. It has the dynamic dimensions of `shape`.
  std::vector<std::string> labels;
  std::string alias;
  bool has_any_rank = false;
};

// The name of a type in a model's config, such as "TYPE_FP32".
inline std::string ConfigTypeOf(std::optional<DType> dtype) {
  return absl::StrCat("TYPE_", dtype ? NameOf(*dtype) : "STRING");
}

// Adds or removes a leading 1 if only that makes the shape fit, as Triton does in an ensemble.
Shape FitBatchAxis(const Shape& shape, const Shape& pattern);

// Translates between the tensors that clients see and those of the model's file.
struct Ports {
  // Checks the config against the model's own tensors, and reads the label files.
  static absl::StatusOr<Ports> Create(const Signature& signature, const ModelSettings& settings);

  // An ensemble has no file, so its config says all.
  static absl::StatusOr<Ports> ForEnsemble(const ModelSettings& settings);

  // Reshapes the inputs, and checks the names of the outputs or fills in the default ones.
  absl::Status ToModel(const ServableSignature& servable, InferRequest& request) const;
  // Leaves exactly the `wanted` outputs in the response, reshaped or classified.
  absl::Status FromModel(absl::Span<const RequestedOutput> wanted, InferResponse& response) const;

  std::vector<ServedPort> inputs;
  std::vector<ServedPort> outputs;
  // Also true if only the config has one, and the engine runs each request as a whole.
  bool has_batch_axis = false;
  std::string output_advice;  // For a caller who names an output that does not exist.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_PORTS_H_
