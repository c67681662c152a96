#ifndef INFERRY_SERVER_MODEL_ENSEMBLE_MEMBERS_H_
#define INFERRY_SERVER_MODEL_ENSEMBLE_MEMBERS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "server/model/served_model.h"

namespace inferry {

// Checks an ensemble's tensors against those of its members. There is one member for each step.
absl::Status CheckMembers(const ServedModel& ensemble,
                          absl::Span<const ServedModel* const> members);

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_ENSEMBLE_MEMBERS_H_
