#ifndef INFERRY_SERVER_SERVABLE_PARAMETERS_H_
#define INFERRY_SERVER_SERVABLE_PARAMETERS_H_

#include "absl/status/statusor.h"
#include "server/servable/servable.h"

namespace inferry {

// A request's parameters. Forms and some clients have only strings, so any may be one. An empty one
// counts as absent.

absl::StatusOr<double> NumberParameter(const InferRequest& request, const char* key, double absent,
                                       int low, int high);
absl::StatusOr<bool> BoolParameter(const InferRequest& request, const char* key, bool absent);
absl::StatusOr<absl::string_view> StringParameter(const InferRequest& request, const char* key);

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_PARAMETERS_H_
