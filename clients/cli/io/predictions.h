#ifndef INFERRY_CLIENTS_CLI_IO_PREDICTIONS_H_
#define INFERRY_CLIENTS_CLI_IO_PREDICTIONS_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "clients/cli/io/json.h"
#include "server/vision/codecs/image.h"

namespace inferry {

// Both take the daemon's JSON answer for an image.

void PrintPredictions(const Json& answer);

// Returns the image, upright, with the predictions drawn on it.
absl::StatusOr<Image> DrawPredictions(absl::string_view photo, const Json& answer);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_PREDICTIONS_H_
