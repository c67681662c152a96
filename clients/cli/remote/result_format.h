#ifndef INFERRY_CLIENTS_CLI_REMOTE_RESULT_FORMAT_H_
#define INFERRY_CLIENTS_CLI_REMOTE_RESULT_FORMAT_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// Which results to request from a model, and how to save them.
class ResultFormat {
 public:
  ResultFormat(const ModelCaller& model, const WorkOptions& options);

  const client::CallOptions& photo_options() const { return photo_options_; }

  // The input's name, with the result's extension added unless it has that already.
  std::filesystem::path NameFor(std::filesystem::path input, bool is_photo) const;
  // Omits what differs from run to run, such as times.
  absl::StatusOr<std::string> Serialize(const Outcome& outcome, bool is_photo) const;

 private:
  bool has_one_output_;
  bool saves_predictions_;
  client::CallOptions photo_options_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_RESULT_FORMAT_H_
