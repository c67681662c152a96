#ifndef INFERRY_CLIENTS_CLI_IO_TENSORS_H_
#define INFERRY_CLIENTS_CLI_IO_TENSORS_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// The values of --shape: one for each of `inputs`.
absl::StatusOr<std::vector<Shape>> ParseShapes(absl::Span<const std::string> texts,
                                               absl::Span<const TensorSpec> inputs);

// A file's contents. They are read rather than mapped, since a mapping raises SIGBUS if the file is
// truncated meanwhile.
class FileBytes {
 public:
  // Refuses a file of more than 1 GiB before reading it.
  static absl::StatusOr<FileBytes> Read(const std::filesystem::path& path);

  absl::string_view view() const { return {bytes_.get(), size_}; }

 private:
  std::unique_ptr<char[]> bytes_;  // NOLINT(*-avoid-c-arrays): a vector would be zeroed first.
  size_t size_ = 0;
};

// Whether a file is NumPy's, by its first bytes or its extension.
bool IsArrayFile(const std::filesystem::path& path, absl::string_view contents);
// Returns the arrays of a .npz file, or a .npy file's one unnamed array, which may alias `file`.
absl::StatusOr<std::vector<NamedTensor>> ParseArrays(absl::string_view file);

absl::Status CreateFolders(const std::filesystem::path& folder);

// Creates the folder if need be.
absl::Status WriteNpyFile(const std::filesystem::path& folder, const std::string& stem,
                          const Tensor& tensor);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_TENSORS_H_
