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

// A model's results for one input.
struct Outcome {
  // Statistics of one of its requests.
  struct Part {
    int64_t items = 1;
    std::string device;
    std::map<std::string, int64_t> figures;
  };

  std::vector<NamedTensor> outputs;
  std::string predictions;  // For an image, the answer's JSON.
  std::vector<Part> parts;
  std::shared_ptr<void> memory;  // Owns memory that `outputs` may point into.
};

// Calls one model of a server, using the CLI's own types. Thread-safe.
class ModelCaller {
 public:
  // Waits for up to `wait_seconds` while the server or the model may yet come up.
  static absl::StatusOr<ModelCaller> Create(client::Client client, std::string name,
                                            double wait_seconds);

  const std::string& name() const { return name_; }
  // The batch axis, if there is one, is dynamic.
  const std::vector<TensorSpec>& inputs() const { return inputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  int64_t max_batch_size() const { return max_batch_size_; }

  // Only inferryd reports these.
  const std::string& sha256() const { return sha256_; }
  const std::string& photo_sha256() const { return photo_sha256_; }  // Of labels and settings.
  // The server's settings that change results, as flags with a space before each.
  const std::string& server_flags() const { return server_flags_; }
  // 1 for a model of texts, 2 for one of pairs, and 0 for any other.
  size_t text_inputs() const { return text_inputs_; }
  bool has_decoder() const { return has_decoder_; }
  int device_count() const { return device_count_; }

  // Whether the server now reports different files, labels or settings for the model.
  bool HasChanged() const;

  // Converts the arrays to the inputs. Rows beyond the maximum batch size go in further requests.
  absl::StatusOr<Outcome> Infer(absl::Span<const NamedTensor> arrays) const;
  // One list for each text input, all of one length.
  absl::StatusOr<Outcome> InferTexts(absl::Span<const std::vector<absl::string_view>> lists) const;
  absl::StatusOr<Outcome> Detect(absl::string_view photo, const client::CallOptions& options) const;

  // `is_patient` decides whether to resend a request that found no server, model or queue space.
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
  size_t text_inputs_ = 0;
  bool has_decoder_ = false;
  int device_count_ = 1;
  std::function<bool()> is_patient_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_MODEL_CALLER_H_
