#ifndef INFERRY_ENGINE_IMPORT_METADATA_APPENDED_ZIP_H_
#define INFERRY_ENGINE_IMPORT_METADATA_APPENDED_ZIP_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace inferry {

// Reads a member of the ZIP archive at the end of `file`. NOT_FOUND if either is missing.
absl::StatusOr<std::string> ReadFromAppendedZip(absl::Span<const std::byte> file,
                                                const std::string& name);

// The name of the archive's first member, or "".
std::string FirstInAppendedZip(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_METADATA_APPENDED_ZIP_H_
