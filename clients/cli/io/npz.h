#ifndef INFERRY_CLIENTS_CLI_IO_NPZ_H_
#define INFERRY_CLIENTS_CLI_IO_NPZ_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// NumPy's .npz format: a zip archive of .npy files.

inline constexpr size_t kLargestArrayFile = size_t{1} << 30;  // Applies to the unpacked size too.

bool IsNpz(absl::string_view file);
absl::StatusOr<std::vector<NamedTensor>> ParseNpz(absl::string_view file);
// Deterministic: the same arrays always produce the same bytes.
absl::StatusOr<std::string> SerializeNpz(absl::Span<const NamedTensor> arrays);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_NPZ_H_
