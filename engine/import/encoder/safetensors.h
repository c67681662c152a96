#ifndef INFERRY_ENGINE_IMPORT_ENCODER_SAFETENSORS_H_
#define INFERRY_ENGINE_IMPORT_ENCODER_SAFETENSORS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// The index of a safetensors file, which is not trusted.
class Safetensors {
 public:
  // `file` must outlive the result.
  static absl::StatusOr<Safetensors> Parse(absl::Span<const std::byte> file);

  bool contains(const std::string& name) const { return entries_.contains(name); }
  // What stands before `suffix` in the first name that ends so, as a model's class may add a
  // prefix.
  absl::StatusOr<std::string> PrefixOf(absl::string_view suffix) const;
  // A copy as FP32. It must fit `expected`, which may have dynamic dimensions.
  absl::StatusOr<Tensor> Read(const std::string& name, const Shape& expected) const;

 private:
  struct Entry {
    std::string dtype;
    Shape shape;
    absl::Span<const std::byte> bytes;
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ENCODER_SAFETENSORS_H_
