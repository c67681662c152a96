#ifndef INFERRY_SERVER_KSERVE_MODEL_DESCRIPTION_H_
#define INFERRY_SERVER_KSERVE_MODEL_DESCRIPTION_H_

#include "protos/inference.pb.h"
#include "protos/model_config.pb.h"
#include "server/model/served_model.h"

namespace inferry::kserve {

// Without the list of versions.
inference::ModelMetadataResponse DescribeMetadata(const ServedModel& model);
inference::ModelConfig DescribeConfig(const ServedModel& model);
inference::ModelStatistics DescribeStatistics(const ServedModel& model);

}  // namespace inferry::kserve

#endif  // INFERRY_SERVER_KSERVE_MODEL_DESCRIPTION_H_
