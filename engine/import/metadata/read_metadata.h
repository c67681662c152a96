#ifndef INFERRY_ENGINE_IMPORT_METADATA_READ_METADATA_H_
#define INFERRY_ENGINE_IMPORT_METADATA_READ_METADATA_H_

#include <cstddef>

#include "absl/types/span.h"
#include "engine/tensor/file_metadata.h"

namespace inferry {

// For a TFLite or ONNX file, which is not trusted. Damaged notes do not keep a model from running,
// so they are named in the result and are no error.
FileMetadata ReadFileMetadata(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_METADATA_READ_METADATA_H_
