// The commands infer and run, which differ only in whose server they call.

#include "clients/cli/io/commands.h"
#include "clients/cli/local/own_server.h"
#include "clients/cli/remote/connection.h"
#include "clients/cli/remote/job/job.h"
#include "clients/cli/remote/model_caller.h"
#include "clients/cli/remote/one_request.h"
#include "clients/cli/remote/text_lines.h"
#include "engine/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

absl::Status Work(const ModelCaller& model, const WorkOptions& options, double wait_seconds,
                  bool json) {
  if (model.text_inputs() > 0) return SendLines(model, options, json);
  if (IsOneRequest(model, options)) return SendOneRequest(model, options, json);
  if (!options.drawing.empty()) return InvalidArgument("--draw needs one photo as the input");
  return RunJob(model, options, wait_seconds, json);
}

}  // namespace

absl::Status Infer(const InferOptions& options, bool json) {
  ASSIGN_OR_RETURN(const client::Client client, Connect(options.connection));
  ASSIGN_OR_RETURN(const ModelCaller model,
                   ModelCaller::Create(client, options.model, options.wait_seconds));
  return Work(model, options.work, options.wait_seconds, json);
}

absl::Status RunHere(const RunOptions& options, bool json) {
  spdlog::set_level(spdlog::level::warn);
  ASSIGN_OR_RETURN(const OwnServer server, StartOwnServer(options));
  ASSIGN_OR_RETURN(const ModelCaller model,
                   ModelCaller::Create(server.client, server.model_name, 0));
  return Work(model, options.work, 0, json);
}

}  // namespace inferry
