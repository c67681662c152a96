#ifndef INFERRY_ENGINE_IMPORT_ONNX_FILE_H_
#define INFERRY_ENGINE_IMPORT_ONNX_FILE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/import/import.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// An ONNX file's main graph in the engine's own types, so that one source file sees protobuf.

struct OnnxType {
  DType dtype;
  int bits = 0;  // 2 or 4 for the small integers, which are held in bytes.
};

// Returns UNIMPLEMENTED, with the type's name, for an unsupported type.
absl::StatusOr<OnnxType> OnnxTypeOf(int64_t code);

// Floats of any width become FP32.
struct OnnxTensor {
  Tensor data;
  int bits = 0;
};

struct OnnxAttribute {
  // Also holds numbers and lists. An error matters only if the attribute is read.
  absl::StatusOr<OnnxTensor> tensor;
  std::vector<std::string> texts;
};

struct OnnxOperator {
  std::string type;  // With its domain in front, unless that is ONNX's own.
  std::string name;
  std::vector<std::string> inputs;  // Omitted ones are empty.
  std::vector<std::string> outputs;
  std::map<std::string, OnnxAttribute> attributes;
};

struct OnnxPort {
  std::string name;
  absl::StatusOr<DType> dtype;  // NOT_FOUND if the file does not say.
  std::optional<Shape> shape;
  std::vector<std::string> axis_names;
};

struct OnnxFile {
  int64_t opset = 0;
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  std::map<std::string, absl::StatusOr<OnnxTensor>> initializers;
  std::vector<OnnxOperator> operators;
};

absl::StatusOr<OnnxFile> ReadOnnxFile(absl::Span<const std::byte> file,
                                      const ExternalFiles& external_files, ConstantBudget& budget);

std::vector<std::string> ListOnnxExternalFiles(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_FILE_H_
