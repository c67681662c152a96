#include "engine/tensor/npy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";

absl::Status RefusePickle() {
  return InvalidArgument("it holds a pickle, which is never loaded; save an array of numbers");
}

// Removes the preamble and the header from `file`, and returns the header: a Python dict literal.
absl::StatusOr<absl::string_view> ConsumeHeader(absl::string_view& file) {
  if (absl::StartsWith(file, "\x80")) return RefusePickle();
  if (!absl::ConsumePrefix(&file, kMagic) || file.size() < 6) {
    return InvalidArgument("not a .npy file; write one with numpy.save");
  }
  if (const int version = static_cast<uint8_t>(file[0]); version < 1 || version > 3)
    return InvalidArgument("the .npy file has format version ", version, "; 1 to 3 are read");
  const size_t length_bytes = file[0] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 2, length_bytes);
  file.remove_prefix(2 + length_bytes);
  if (length > file.size()) return InvalidArgument("the .npy header is cut short");
  const absl::string_view header = file.substr(0, length);
  file.remove_prefix(length);
  return header;
}

// The header's text from the value of `key` on.
absl::string_view FromValue(absl::string_view header, absl::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == absl::string_view::npos) return "";
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Shape> ParseShape(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "(")) return InvalidArgument("the .npy header has no shape");
  Shape shape;
  for (const absl::string_view part :
       absl::StrSplit(text.substr(0, text.find(')')), ',', absl::SkipWhitespace())) {
    // Python 2 wrote sizes such as 3L.
    if (!absl::SimpleAtoi(absl::StripSuffix(part, "L"), &shape.emplace_back()) ||
        shape.back() < 0) {
      return InvalidArgument("the .npy header has the size ", Quoted(part));
    }
  }
  RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
  return shape;
}

// Where the element at a row-major position lies in column-major order.
int64_t ColumnMajorPosition(int64_t position, const Shape& shape) {
  int64_t result = 0;
  for (int axis = Rank(shape) - 1; axis >= 0; --axis) {
    result = result * shape[axis] + position % shape[axis];
    position /= shape[axis];
  }
  return result;
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(absl::string_view file, NpyMemory memory) {
  ASSIGN_OR_RETURN(const absl::string_view header, ConsumeHeader(file));
  const absl::string_view type = FromValue(header, "descr").substr(0, 5);  // Such as '<f4'.
  if (absl::StrContains(header, "'|O")) return RefusePickle();
  const std::optional<DType> dtype =
      type.size() == 5 && type[0] == type[4] ? DTypeFromNumpyCode(type.substr(2, 2)) : std::nullopt;
  if (!dtype || dtype == DType::kComplex64) {
    return InvalidArgument("the .npy element type ", Quoted(type),
                           " is not a real number or a bool");
  }
  ASSIGN_OR_RETURN(const Shape shape, ParseShape(FromValue(header, "shape")));
  if (file.size() != ByteCount(*dtype, shape)) {
    return InvalidArgument("the .npy file has ", file.size(), " bytes of data; shape ",
                           ToString(shape), " of ", NameOf(*dtype), " needs ",
                           ByteCount(*dtype, shape));
  }

  const bool column_major = absl::StartsWith(FromValue(header, "fortran_order"), "True");
  const size_t size = SizeOf(*dtype);
  const bool is_plain = !column_major && type[1] != '>';
  const std::byte* data = AsBytes(file).data();
  if (is_plain && memory == NpyMemory::kBorrow && reinterpret_cast<uintptr_t>(data) % size == 0)
    return Tensor(*dtype, shape, const_cast<std::byte*>(data));
  Tensor tensor(*dtype, shape);
  std::byte* element = tensor.mutable_bytes().data();
  if (is_plain) {
    std::copy_n(data, file.size(), element);
    return tensor;
  }
  for (int64_t i = 0, count = ElementCount(shape); i < count; ++i, element += size) {
    std::memcpy(element, file.data() + size * (column_major ? ColumnMajorPosition(i, shape) : i),
                size);
    if (type[1] == '>') std::reverse(element, element + size);
  }
  return tensor;
}

std::string SerializeNpy(const Tensor& tensor) {
  std::string header = absl::StrCat(
      "{'descr': '<", NumpyCodeOf(tensor.dtype()), "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "", "), }");
  constexpr size_t kPreamble = 10;
  header.resize(RoundUp<size_t>(kPreamble + header.size() + 1, 64) - kPreamble, ' ');
  header.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xff),
                                          static_cast<char>(header.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, header, AsChars(tensor.bytes()));
}

}  // namespace inferry
