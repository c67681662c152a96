#ifndef INFERRY_SERVER_STAGES_STAGES_H_
#define INFERRY_SERVER_STAGES_STAGES_H_

#include <memory>

#include "protos/config.pb.h"
#include "server/model/served_model.h"
#include "server/servable/host_stage.h"

namespace inferry {

// Each host stage is one file in this folder, and one line here. A request goes to the first that
// fits it. The image stage is the last, because it applies to every model.
// clang-format off
#define INFERRY_HOST_STAGES(X) \
  X(MakeImageStage)
// clang-format on

// Returns null if the stage does not apply to the model, which outlives the stage.
#define INFERRY_DECLARE_STAGE(name) \
  std::unique_ptr<HostStage> name(const ServedModel& model, const config::Config& config);
INFERRY_HOST_STAGES(INFERRY_DECLARE_STAGE)
#undef INFERRY_DECLARE_STAGE

// Fills in the model's pipelines. It needs its `device`, and must not move afterwards.
void AddPipelines(const config::Config& config, HostPool& pool, ServedModel& model);

}  // namespace inferry

#endif  // INFERRY_SERVER_STAGES_STAGES_H_
