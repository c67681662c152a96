#include "engine/tensor/batch_layout.h"

#include "absl/strings/str_cat.h"
#include "engine/tensor/tensor.h"

namespace inferry {

absl::StatusOr<BatchLayout> LayOutBatch(absl::Span<const TensorSpec> specs,
                                        absl::Span<const Shape> item_shapes, int64_t items,
                                        size_t begin) {
  BatchLayout layout{.tensors = {}, .begin = begin, .end = begin};
  for (size_t i = 0; i < specs.size(); ++i) {
    const size_t item_bytes = ByteCount(specs[i].dtype, item_shapes[i]);
    if (layout.end > kMaxBufferBytes || item_bytes > (kMaxBufferBytes - layout.end) / items) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the inputs and outputs of a batch of ", items,
                       " are over the limit of 2 GiB; send fewer or smaller items"));
    }
    layout.tensors.push_back({layout.end, item_bytes});
    // The slack keeps a vector load from reaching the next tensor, which may be being written.
    layout.end += RoundUp(item_bytes * static_cast<size_t>(items), kTensorAlignment) + kBufferSlack;
  }
  return layout;
}

}  // namespace inferry
