#ifndef INFERRY_SERVER_BASE_LABELS_H_
#define INFERRY_SERVER_BASE_LABELS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// Returns labels by class number, empty for a class with none. docs/photos.md has the forms.
absl::StatusOr<std::vector<std::string>> ParseLabels(absl::string_view text);
absl::StatusOr<std::vector<std::string>> ReadLabels(const std::filesystem::path& file);

// Whether `label` names a class. TensorFlow's files mark unused classes with "???".
bool IsName(absl::string_view label);
// Whether `label`, as the label of class 0, denotes the background class.
bool IsBackground(absl::string_view label);

}  // namespace inferry

#endif  // INFERRY_SERVER_BASE_LABELS_H_
