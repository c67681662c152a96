#ifndef INFERRY_CLIENTS_CLI_REMOTE_H_
#define INFERRY_CLIENTS_CLI_REMOTE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"

namespace inferry {

struct RemoteAnswer {
  std::vector<NamedTensor> outputs;
  std::string findings;  // For a photo, the JSON of the output "answer".
  std::string device;
  std::vector<std::pair<std::string, int64_t>> figures;  // The integer parameters, by name.
};

// One model on a server that speaks the Open Inference Protocol over gRPC.
class RemoteModel {
 public:
  // Tries for `wait_seconds` while the server or the model is unavailable.
  static absl::StatusOr<std::unique_ptr<RemoteModel>> Connect(const std::string& url,
                                                              const std::string& name,
                                                              double wait_seconds);

  virtual ~RemoteModel() = default;

  // With the batch axis open, if there is one.
  virtual const std::vector<TensorSpec>& inputs() const = 0;
  virtual const std::vector<std::string>& output_names() const = 0;

  virtual absl::StatusOr<RemoteAnswer> Infer(absl::Span<const NamedTensor> inputs,
                                             double timeout_seconds) = 0;
  // With no `outputs`, the server chooses: its answer, or else the model's tensors.
  virtual absl::StatusOr<RemoteAnswer> InferPhoto(
      absl::string_view file, const std::map<std::string, std::string>& parameters,
      const std::vector<std::string>& outputs, double timeout_seconds) = 0;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_H_
