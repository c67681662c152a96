#include "clients/cli/tensors.h"

#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "engine/core/element_type.h"
#include "engine/core/file.h"
#include "engine/core/npy.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> ParseShapes(absl::Span<const std::string> texts,
                                               absl::Span<const TensorSpec> inputs) {
  if (texts.size() != inputs.size()) {
    return InvalidArgument("--shape is given ", texts.size(),
                           " times; give it once for each input: ", QuotedNames(inputs));
  }
  std::vector<Shape> shapes;
  for (const std::string& text : texts) {
    Shape& shape = shapes.emplace_back();
    for (const absl::string_view size : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
      if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 1) {
        return InvalidArgument("--shape has the size ", Quoted(size),
                               "; sizes are whole numbers from 1");
      }
    }
    RETURN_IF_ERROR(CheckShape(shape));
  }
  return shapes;
}

absl::StatusOr<Tensor> ReadNpyFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Mapping file, MapFile(path));
  return Annotate(ParseNpy(AsChars(file.bytes())), Quoted(path));
}

absl::Status WriteNpyFile(const std::filesystem::path& folder, const std::string& stem,
                          const Tensor& tensor) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    return InvalidArgument("cannot create ", Quoted(folder.string()), ": ", error.message());
  return WriteFile(folder / (stem + ".npy"), SerializeNpy(tensor));
}

}  // namespace inferry
