#ifndef INFERRY_CLIENTS_CLI_LOCAL_VERIFY_BENCH_FILES_H_
#define INFERRY_CLIENTS_CLI_LOCAL_VERIFY_BENCH_FILES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// One tensor for each of a model's inputs, or of its outputs.
using Item = std::vector<NamedTensor>;

// Both functions read a .npy or text file for each of `specs`, or one .npz or text file for all.
// The specs have the shapes of one item. Text files need shapes with no dynamic dimensions.

// With `channels_last`, the files have axis 1 of each spec at the end.
absl::StatusOr<std::vector<Item>> ReadInputItems(absl::Span<const std::string> paths,
                                                 std::vector<TensorSpec> specs, bool channels_last);
// The tensors keep the files' types.
absl::StatusOr<std::vector<Item>> ReadExpectedItems(absl::Span<const std::string> paths,
                                                    absl::Span<const TensorSpec> specs);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_VERIFY_BENCH_FILES_H_
