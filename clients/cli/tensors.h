#ifndef INFERRY_CLIENTS_CLI_TENSORS_H_
#define INFERRY_CLIENTS_CLI_TENSORS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"

namespace inferry {

// The values of --shape: one for each of `inputs`.
absl::StatusOr<std::vector<Shape>> ParseShapes(absl::Span<const std::string> texts,
                                               absl::Span<const TensorSpec> inputs);

// Refuses one of more than 1 GiB before reading it.
absl::StatusOr<std::string> ReadInputFile(const std::filesystem::path& path);

// Whether a file is NumPy's by its first bytes, or claims to be by its name.
bool IsArrayFile(const std::filesystem::path& path, absl::string_view contents);
// Those of a .npz file, or the one of a .npy file, which has no name.
absl::StatusOr<std::vector<NamedTensor>> ParseArrays(absl::string_view file);

absl::Status CreateFolders(const std::filesystem::path& folder);

// Creates the folder if need be.
absl::Status WriteNpyFile(const std::filesystem::path& folder, const std::string& stem,
                          const Tensor& tensor);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_TENSORS_H_
