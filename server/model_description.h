#ifndef INFERRY_SERVER_MODEL_DESCRIPTION_H_
#define INFERRY_SERVER_MODEL_DESCRIPTION_H_

#include "protos/inference.pb.h"
#include "protos/model_config.pb.h"
#include "server/model_repository.h"

namespace inferry {

inference::ModelMetadataResponse DescribeMetadata(const ServedModel& model);
inference::ModelConfig DescribeConfig(const ServedModel& model);

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_DESCRIPTION_H_
