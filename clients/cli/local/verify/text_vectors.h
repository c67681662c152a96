#ifndef INFERRY_CLIENTS_CLI_LOCAL_VERIFY_TEXT_VECTORS_H_
#define INFERRY_CLIENTS_CLI_LOCAL_VERIFY_TEXT_VECTORS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// Reads whole items of `item_size` numbers each. Whitespace, commas, semicolons, brackets and
// quotes stand between numbers, and # or // begins a comment. An error names the line.
absl::StatusOr<std::vector<double>> ParseTextVectors(absl::string_view file, int64_t item_size);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_VERIFY_TEXT_VECTORS_H_
