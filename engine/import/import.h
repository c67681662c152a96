#ifndef INFERRY_ENGINE_IMPORT_IMPORT_H_
#define INFERRY_ENGINE_IMPORT_IMPORT_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Returns the bytes of a file that a model names. They must stay valid until the import is over.
using ExternalFiles =
    std::function<absl::StatusOr<absl::Span<const std::byte>>(const std::string& name)>;

// Translates a TFLite or ONNX file or an encoder recipe, which is not trusted. The graph holds
// copies of the weights, so `file` may go afterwards. All unsupported operators are named in one
// UNIMPLEMENTED error.
absl::StatusOr<Graph> ImportModel(absl::Span<const std::byte> file,
                                  const ExternalFiles& external_files = nullptr,
                                  const std::string& signature = "");

// The distinct names that ImportModel will ask for. Empty for a file that it will refuse.
std::vector<std::string> ListExternalFiles(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_IMPORT_H_
