#include "server/stages/stages.h"

#include <utility>

namespace inferry {

void AddPipelines(const config::Config& config, HostPool& pool, ServedModel& model) {
#define INFERRY_LIST_STAGE(name) name,
  for (const auto make : {INFERRY_HOST_STAGES(INFERRY_LIST_STAGE)}) {
    if (std::unique_ptr<HostStage> stage = make(model, config))
      model.pipelines.push_back(std::make_unique<Pipeline>(std::move(stage), *model.device, pool));
  }
}

}  // namespace inferry
