#ifndef INFERRY_CLIENTS_CLI_TENSORS_H_
#define INFERRY_CLIENTS_CLI_TENSORS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"

namespace inferry {

// The values of --shape: one for each of `inputs`.
absl::StatusOr<std::vector<Shape>> ParseShapes(absl::Span<const std::string> texts,
                                               absl::Span<const TensorSpec> inputs);

// A tensor of a .npy file.
absl::StatusOr<Tensor> ReadNpyFile(const std::string& path);

// Creates the folder if need be.
absl::Status WriteNpyFile(const std::filesystem::path& folder, const std::string& stem,
                          const Tensor& tensor);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_TENSORS_H_
