#include <algorithm>

#include "clients/cli/io/commands.h"
#include "clients/cli/io/json.h"
#include "clients/cli/local/local.h"
#include "engine/base/status_macros.h"
#include "engine/session/model_file.h"
#include "engine/session/session.h"
#include "engine/tuning/checked_session.h"
#include "engine/tuning/tuner.h"
#include "engine/tuning/tuning_cache.h"

namespace inferry {

absl::Status Tune(const TuneOptions& options, bool json) {
  ASSIGN_OR_RETURN(const Model model,
                   LoadModelFile(options.model, {.kernels = options.local.kernels}));
  ASSIGN_OR_RETURN(const BatchShape batch, ChooseBatch(model, options.shapes));
  ASSIGN_OR_RETURN(const auto device, OpenLocalDevice(options.local));
  const auto save = [&](const Tuning& tuning) {
    return Annotate(SaveTuning(*device, model, tuning), "the tuning cannot be kept");
  };
  // Fail early if the cache cannot be written.
  RETURN_IF_ERROR(save(LoadTuning(*device, model)));
  ASSIGN_OR_RETURN(const TuningResult result, Tune(*device, model, batch, options.rounds));
  RETURN_IF_ERROR(save(result.tuning));

  // Build the session as the next load will, so that it need not check the new kernels.
  ASSIGN_OR_RETURN(const auto session, CreateCheckedSession(*device, model));
  PrintWarnings(session->warnings());
  const std::vector<int>& choices = result.tuning.choices;
  const Json report = {{"device", device->info().name},
                       {"cores", device->info().compute_units},
                       {"layers_changed", std::ssize(choices) - std::ranges::count(choices, 0)},
                       {"kernels", session->DescribeKernels()},
                       {"cache_percent", result.tuning.cache_percent},
                       {"time_ratio", result.time_ratio}};
  (json ? PrintJson : PrintFields)(report);
  return absl::OkStatus();
}

}  // namespace inferry
