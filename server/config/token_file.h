#ifndef INFERRY_SERVER_CONFIG_TOKEN_FILE_H_
#define INFERRY_SERVER_CONFIG_TOKEN_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

// One token a line, with comments after #. An error never shows a token.
absl::StatusOr<std::vector<std::string>> ReadTokenFile(const std::string& file);

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_TOKEN_FILE_H_
