#ifndef INFERRY_ENGINE_IMPORT_METADATA_SOURCES_H_
#define INFERRY_ENGINE_IMPORT_METADATA_SOURCES_H_

#include <cstddef>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/file_metadata.h"

namespace inferry {

// Each adds what it finds to `metadata`, even if it then fails.

absl::Status ReadTfliteMetadata(absl::Span<const std::byte> file, FileMetadata& metadata);
absl::Status ReadOnnxMetadata(absl::Span<const std::byte> file, FileMetadata& metadata);

// Values are Python literals or JSON. Other exporters' properties are ignored.
using Properties = std::map<std::string, std::string>;
absl::Status ReadUltralyticsMetadata(const Properties& properties, FileMetadata& metadata);
// The same, from one Python or JSON dictionary.
absl::Status ReadUltralyticsMetadata(absl::string_view dictionary, FileMetadata& metadata);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_METADATA_SOURCES_H_
