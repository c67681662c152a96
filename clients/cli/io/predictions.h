#ifndef INFERRY_CLIENTS_CLI_IO_PREDICTIONS_H_
#define INFERRY_CLIENTS_CLI_IO_PREDICTIONS_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "clients/cli/io/json.h"
#include "server/vision/codecs/image.h"

namespace inferry {

// Both take a daemon's answer to a photo.

void PrintPredictions(const Json& answer);

// The photo as a viewer shows it, with the findings on it.
absl::StatusOr<Image> DrawPredictions(absl::string_view photo, const Json& answer);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_PREDICTIONS_H_
