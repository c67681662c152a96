#ifndef INFERRY_ENGINE_IMPORT_METADATA_APPENDED_ZIP_H_
#define INFERRY_ENGINE_IMPORT_METADATA_APPENDED_ZIP_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace inferry {

// A member of the ZIP archive at the end of `file`. NOT_FOUND without the one or the other.
absl::StatusOr<std::string> ReadFromAppendedZip(absl::Span<const std::byte> file,
                                                const std::string& name);

// The name of its first member, or nothing.
std::string FirstInAppendedZip(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_METADATA_APPENDED_ZIP_H_
