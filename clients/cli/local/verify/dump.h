#ifndef INFERRY_CLIENTS_CLI_LOCAL_VERIFY_DUMP_H_
#define INFERRY_CLIENTS_CLI_LOCAL_VERIFY_DUMP_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Writes KIND_NUMBER_NAME.npy for each tensor, unless `folder` is empty.
absl::Status Dump(const std::string& folder, absl::string_view kind,
                  absl::Span<const NamedTensor> tensors);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_VERIFY_DUMP_H_
