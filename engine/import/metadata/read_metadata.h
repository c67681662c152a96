#ifndef INFERRY_ENGINE_IMPORT_METADATA_READ_METADATA_H_
#define INFERRY_ENGINE_IMPORT_METADATA_READ_METADATA_H_

#include <cstddef>

#include "absl/types/span.h"
#include "engine/tensor/file_metadata.h"

namespace inferry {

// For an untrusted TFLite or ONNX file. Damaged metadata does not keep a model from running, so it
// is reported in `trouble` and is not an error.
FileMetadata ReadFileMetadata(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_METADATA_READ_METADATA_H_
