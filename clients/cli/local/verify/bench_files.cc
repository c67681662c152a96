#include "clients/cli/local/verify/bench_files.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "clients/cli/io/conversion.h"
#include "clients/cli/io/tensors.h"
#include "clients/cli/local/verify/text_vectors.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"

namespace inferry {
namespace {

// One spec's tensor from every item.
using Column = std::vector<Tensor>;

// The shape of the items that an array holds: with or without a batch axis, or flat.
absl::StatusOr<Shape> ItemShape(const Shape& array, const TensorSpec& spec) {
  if (Compatible(array, spec.shape)) return array;
  Shape shape = array;
  if (LacksBatchAxis(array, spec)) {
    shape.insert(shape.begin(), 1);
    return shape;
  }
  if (!array.empty()) {
    shape[0] = spec.shape.empty() ? 1 : std::max<int64_t>(spec.shape[0], 1);
    if (array[0] % shape[0] == 0 && Compatible(shape, spec.shape)) return shape;
    shape.erase(shape.begin());
    if (Compatible(shape, spec.shape)) return shape;
  }
  const int64_t size = ElementCount(spec.shape);
  if (size > 0 &&
      ((array.size() == 1 && array[0] % size == 0) || (array.size() == 2 && array[1] == size)))
    return spec.shape;
  return InvalidArgument("the array has shape ", ToString(array), ", and an item of ",
                         Quoted(spec.name), " has ", ToString(spec.shape));
}

absl::StatusOr<Column> SplitArray(const Tensor& array, const TensorSpec& spec) {
  ASSIGN_OR_RETURN(const Shape shape, ItemShape(array.shape(), spec));
  const size_t size = ByteCount(array.dtype(), shape);
  const size_t count = size > 0 ? array.bytes().size() / size : 1;
  Column items;
  for (size_t i = 0; i < count; ++i) {
    std::copy_n(array.bytes().data() + i * size, size,
                items.emplace_back(array.dtype(), shape).mutable_bytes().data());
  }
  if (items.empty()) return InvalidArgument("the array is empty");
  return items;
}

// Text has no types, so integral values are read as integers if the spec is an integer type.
Tensor FromText(absl::Span<const double> numbers, const TensorSpec& spec) {
  const bool is_whole = IsIntegral(spec.dtype) && std::ranges::all_of(numbers, [](double number) {
                          return std::abs(number) < 0x1p63 && number == std::floor(number);
                        });
  return FromDoubles(is_whole ? DType::kInt64 : DType::kFloat64, spec.shape, numbers);
}

absl::StatusOr<std::vector<Column>> SplitText(absl::string_view file,
                                              absl::Span<const TensorSpec> specs) {
  int64_t item_size = 0;
  for (const TensorSpec& spec : specs) {
    if (!IsKnown(spec.shape))
      return InvalidArgument("text has no shape, and ", Quoted(spec.name),
                             " has dynamic axes; give --shape");
    item_size += ElementCount(spec.shape);
  }
  ASSIGN_OR_RETURN(const std::vector<double> numbers, ParseTextVectors(file, item_size));
  std::vector<Column> columns(specs.size());
  for (absl::Span<const double> rest = numbers; !rest.empty();) {
    for (size_t i = 0; i < specs.size(); ++i) {
      const size_t size = ElementCount(specs[i].shape);
      columns[i].push_back(FromText(rest.first(size), specs[i]));
      rest.remove_prefix(size);
    }
  }
  return columns;
}

absl::StatusOr<std::vector<Column>> SplitFile(const std::string& path, absl::string_view file,
                                              absl::Span<const TensorSpec> specs) {
  if (!IsArrayFile(path, file)) return SplitText(file, specs);
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> arrays, ParseArrays(file));
  ASSIGN_OR_RETURN(const std::vector<Tensor> matched, MatchArrays(arrays, specs));
  std::vector<Column> columns;
  for (size_t i = 0; i < specs.size(); ++i) {
    ASSIGN_OR_RETURN(columns.emplace_back(), SplitArray(matched[i], specs[i]));
  }
  return columns;
}

absl::StatusOr<std::vector<Item>> ReadItems(absl::string_view flag,
                                            absl::Span<const std::string> paths,
                                            absl::Span<const TensorSpec> specs) {
  if (paths.size() != 1 && paths.size() != specs.size())
    return InvalidArgument("give ", flag, " once, or once for each of ", QuotedNames(specs));
  const size_t specs_per_file = specs.size() / paths.size();
  std::vector<Item> items;
  size_t next = 0;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const FileBytes file, FileBytes::Read(path));
    ASSIGN_OR_RETURN(
        const std::vector<Column> columns,
        Annotate(SplitFile(path, file.view(), specs.subspan(next, specs_per_file)), Quoted(path)));
    for (const Column& column : columns) {
      if (next == 0) items.resize(column.size());
      if (column.size() != items.size()) {
        return InvalidArgument(Quoted(path), " has ", column.size(), " items of ",
                               Quoted(specs[next].name), ", and there are ", items.size(), " of ",
                               Quoted(specs[0].name));
      }
      for (size_t i = 0; i < items.size(); ++i) items[i].push_back({specs[next].name, column[i]});
      ++next;
    }
  }
  return items;
}

Shape WithAxisMoved(const Shape& shape, int from, int to) {
  return Permuted(shape, MovingAxis(Rank(shape), from, to));
}

Tensor WithChannelsFirst(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  Tensor result(tensor.dtype(), WithAxisMoved(shape, Rank(shape) - 1, 1));
  const size_t size = SizeOf(tensor.dtype());
  const int64_t channels = shape.back();
  const int64_t places = ElementCount(absl::MakeConstSpan(shape).subspan(1, shape.size() - 2));
  for (int64_t i = 0, count = ElementCount(shape); i < count; ++i) {
    const int64_t place = i / channels;
    const int64_t target = (place / places * channels + i % channels) * places + place % places;
    std::memcpy(&result.mutable_bytes()[target * size], &tensor.bytes()[i * size], size);
  }
  return result;
}

}  // namespace

absl::StatusOr<std::vector<Item>> ReadInputItems(absl::Span<const std::string> paths,
                                                 std::vector<TensorSpec> specs,
                                                 bool channels_last) {
  const auto is_turned = [&](const TensorSpec& spec) {
    return channels_last && Rank(spec.shape) > 2;
  };
  for (TensorSpec& spec : specs) {
    if (is_turned(spec)) spec.shape = WithAxisMoved(spec.shape, 1, Rank(spec.shape) - 1);
  }
  ASSIGN_OR_RETURN(std::vector<Item> items, ReadItems("--input", paths, specs));
  for (size_t number = 0; number < items.size(); ++number) {
    for (size_t i = 0; i < specs.size(); ++i) {
      Tensor& tensor = items[number][i].tensor;
      ASSIGN_OR_RETURN(
          tensor, Annotate(ConvertType(tensor, specs[i].dtype),
                           absl::StrCat("item ", number, " of input ", Quoted(specs[i].name))));
      if (is_turned(specs[i])) tensor = WithChannelsFirst(tensor);
    }
  }
  return items;
}

absl::StatusOr<std::vector<Item>> ReadExpectedItems(absl::Span<const std::string> paths,
                                                    absl::Span<const TensorSpec> specs) {
  return ReadItems("--expect", paths, specs);
}

}  // namespace inferry
