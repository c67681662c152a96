#ifndef INFERRY_CLIENTS_CLI_REMOTE_MODEL_CALLER_H_
#define INFERRY_CLIENTS_CLI_REMOTE_MODEL_CALLER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "clients/cpp/inferry/client.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// What a model made of one input.
struct Outcome {
  // One request's share of it.
  struct Part {
    int64_t items = 1;
    std::string device;
    std::map<std::string, int64_t> figures;
  };

  std::vector<NamedTensor> outputs;
  std::string predictions;  // For a photo, the answer's JSON.
  std::vector<Part> parts;
  std::shared_ptr<void> memory;  // In which the outputs may lie.
};

// One model of a server, in the command's own types. Thread-safe.
class ModelCaller {
 public:
  // Waits for up to `wait_seconds` while the server or the model may yet come up.
  static absl::StatusOr<ModelCaller> Create(client::Client client, std::string name,
                                            double wait_seconds);

  const std::string& name() const { return name_; }
  // With the batch axis open, if there is one.
  const std::vector<TensorSpec>& inputs() const { return inputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  int64_t max_batch_size() const { return max_batch_size_; }

  // Only inferryd tells these.
  const std::string& sha256() const { return sha256_; }
  const std::string& photo_sha256() const { return photo_sha256_; }  // Of labels and settings.
  // The server's settings that change results, as flags with a space before each.
  const std::string& server_flags() const { return server_flags_; }
  bool has_decoder() const { return has_decoder_; }
  int device_count() const { return device_count_; }

  // Whether the server says that it now has other files, labels or settings under the name.
  bool HasChanged() const;

  // Fits the arrays to the inputs. More rows than a batch has go in several requests.
  absl::StatusOr<Outcome> Infer(absl::Span<const NamedTensor> arrays) const;
  absl::StatusOr<Outcome> Detect(absl::string_view photo, const client::CallOptions& options) const;

  // Asked after each request that fails for want of a server, a model or room: whether to send it
  // again.
  void RetryWhile(std::function<bool()> is_patient) { is_patient_ = std::move(is_patient); }

 private:
  ModelCaller(client::Client client, std::string name)
      : client_(std::move(client)), name_(std::move(name)) {}

  absl::Status ReadFacts(const client::CallOptions& options);
  absl::StatusOr<client::Answer> Send(
      const std::function<absl::StatusOr<client::Answer>()>& request) const;

  client::Client client_;
  std::string name_;
  std::vector<TensorSpec> inputs_;
  std::vector<std::string> output_names_;
  int64_t max_batch_size_ = 0;
  std::string sha256_;
  std::string photo_sha256_;
  std::string server_flags_;
  bool has_decoder_ = false;
  int device_count_ = 1;
  std::function<bool()> is_patient_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_MODEL_CALLER_H_
