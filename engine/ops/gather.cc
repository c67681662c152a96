#include "engine/ops/gather.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/str_format.h"
#include "engine/base/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> Gather::InferShapes(absl::Span<const Shape> inputs) const {
  const Shape& data = inputs[0];
  const Shape& indices = inputs[1];
  const int64_t indexed = !by_tuples ? 1 : indices.empty() ? 0 : indices.back();
  if (indexed < 1 || axis + indexed > Rank(data) || batch_axes < 0 ||
      batch_axes > std::min(axis, Rank(indices) - (by_tuples ? 1 : 0)) ||
      !Compatible({data.begin(), data.begin() + batch_axes},
                  {indices.begin(), indices.begin() + batch_axes})) {
    return InvalidArgument("indices of shape ", ToString(indices), " with ", batch_axes,
                           " batch axes do not fit data of shape ", ToString(data));
  }
  Shape output(data.begin(), data.begin() + axis);
  output.insert(output.end(), indices.begin() + batch_axes, indices.end() - (by_tuples ? 1 : 0));
  output.insert(output.end(), data.begin() + axis + indexed, data.end());
  return One(output);
}

absl::Status Gather::CheckOperand(absl::Span<const Shape> inputs, absl::Span<const double> values,
                                  int64_t /*zero_point*/) const {
  const int64_t indexed = by_tuples ? inputs[1].back() : 1;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t size = inputs[0][axis + i % indexed];
    const int64_t least = wraps ? -size : 0;
    if (size != kDynamic &&
        (values[i] < static_cast<double>(least) || values[i] >= static_cast<double>(size))) {
      return InvalidArgument("the index ", absl::StrFormat("%.0f", values[i]),
                             " is out of range; it must be ", least, " to ", size - 1);
    }
  }
  return absl::OkStatus();
}

AxisMapping Gather::Trace(const AxisQuery& query) const {
  if (query.input == 1) {
    if (by_tuples && query.is_last()) return {};
    return {AxisRelation::kIndependent,
            query.axis < batch_axes ? query.axis : query.axis - batch_axes + axis};
  }
  if (query.axis < axis) return {AxisRelation::kIndependent, query.axis};
  const int64_t indexed = by_tuples ? query.inputs[1].back() : 1;
  return query.axis < axis + indexed ? AxisMapping()
                                     : AxisMapping{AxisRelation::kIndependent, query.aligned()};
}

Gather::Layout Gather::LayoutOf(const Shape& data, const Shape& indices) const {
  const absl::Span<const int64_t> sizes = data;
  const int64_t indexed = by_tuples ? indices.back() : 1;
  const int64_t batches = ElementCount(sizes.first(batch_axes));
  return {batches,
          ElementCount(sizes.first(axis)) / batches,
          {data.begin() + axis, data.begin() + axis + indexed},
          ElementCount(sizes.subspan(axis + indexed)),
          ElementCount(indices) / batches / indexed};
}

void Gather::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Layout layout = LayoutOf(inputs[0].shape(), inputs[1].shape());
  const Tensor indices = ToIntegers(inputs[1]);
  const size_t bytes = layout.slice * SizeOf(inputs[0].dtype());
  std::byte* output = outputs[0].mutable_bytes().data();
  for (int64_t block = 0; block < layout.batches * layout.outer; ++block) {
    const int64_t* index = indices.values<int64_t>().data() +
                           block / layout.outer * layout.picks * Rank(layout.indexed);
    for (int64_t pick = 0; pick < layout.picks; ++pick) {
      int64_t slice = block;
      bool valid = true;
      for (const int64_t size : layout.indexed) {
        const int64_t position = wraps && *index < 0 ? *index + size : *index;
        valid &= position >= 0 && position < size;
        slice = valid ? slice * size + position : 0;
        ++index;
      }
      output = valid ? std::copy_n(&inputs[0].bytes()[slice * bytes], bytes, output)
                     : std::fill_n(output, bytes, std::byte{});
    }
  }
}

}  // namespace inferry
