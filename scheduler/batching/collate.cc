#include "scheduler/batching/collate.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/tensor/batch_layout.h"
#include "engine/tensor/element_type.h"
#include "scheduler/batching/padding.h"
#include "scheduler/ipc/messages.h"

namespace inferry {
namespace {

size_t PartFor(const std::vector<Shape>& shapes, std::vector<BatchShape>& parts) {
  const size_t index = std::ranges::find(parts, shapes, &BatchShape::inputs) - parts.begin();
  if (index == parts.size()) parts.push_back({0, shapes});
  return index;
}

// Returns the item count to fill a batch up to. A size from `batch_sizes` is used only if it stays
// within the limits.
int64_t FilledSize(const Signature& signature, const QueueOptions& options, const Batch& batch,
                   int64_t bytes, int64_t filler_bytes) {
  if (signature.fixed_rows > 1) return RoundUp(batch.items, signature.fixed_rows);
  const auto listed = std::ranges::lower_bound(options.batch_sizes, batch.items);
  const bool fits = listed != options.batch_sizes.end() && *listed <= options.max_batch_items &&
                    bytes + (*listed - batch.items) * filler_bytes <= options.max_batch_bytes;
  return fits && !batch.requests[0]->run_alone ? *listed : batch.items;
}

// Lays out the inputs or the outputs of every part, from offset `begin`. Empty parts take no room.
absl::StatusOr<std::vector<BatchLayout>> LayOutParts(absl::Span<const TensorSpec> specs,
                                                     const std::vector<BatchShape>& parts,
                                                     size_t begin) {
  std::vector<BatchLayout> layouts(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    layouts[i].end = begin;
    if (parts[i].items == 0) continue;
    ASSIGN_OR_RETURN(layouts[i], LayOutBatch(specs, parts[i].inputs, parts[i].items, begin));
    begin = layouts[i].end;
  }
  return layouts;
}

// Writes tensors back to back, and pads them with the zero point.
class PaddingWriter {
 public:
  PaddingWriter(const TensorSpec& spec, std::byte* start)
      : zero_(IntegerTensor(IsIntegral(spec.dtype) ? spec.dtype : DType::kInt64, {},
                            {spec.zero_point})),
        element_bytes_(static_cast<int64_t>(SizeOf(spec.dtype))),
        start_(start),
        next_(start) {}

  void Write(const ByteSpans& bytes, const Shape& shape, const Shape& padded) {
    ByteSpanReader reader(bytes);
    int64_t written = 0;
    ForEachUnpaddedRun(shape, padded, [&](int64_t start, int64_t length) {
      Fill(start - written);
      reader.Take(length * element_bytes_,
                  [&](auto part) { next_ = std::copy_n(part.data(), part.size(), next_); });
      written = start + length;
    });
    Fill(ElementCount(padded) - written);
  }

  // Filler items repeat the first item, since zeros could be used as divisors.
  void FillUpTo(const std::byte* end, size_t item_bytes) {
    if (next_ == start_) Fill((end - next_) / element_bytes_);
    while (next_ < end) next_ = std::copy_n(start_, item_bytes, next_);
  }

 private:
  void Fill(int64_t count) {
    const absl::Span<const std::byte> pattern = zero_.bytes().first(element_bytes_);
    if (std::ranges::count(pattern, pattern[0]) == element_bytes_) {
      next_ = std::fill_n(next_, count * element_bytes_, pattern[0]);
      return;
    }
    for (int64_t i = 0; i < count; ++i) next_ = std::ranges::copy(pattern, next_).out;
  }

  Tensor zero_;
  int64_t element_bytes_;
  const std::byte* start_;
  std::byte* next_;
};

// Returns an item's output shapes without padding. `own` are the output shapes for its extents.
std::vector<Shape> CroppedShapes(const Signature& signature, const Request& request,
                                 std::vector<Shape> computed, const std::vector<Shape>& own) {
  for (const auto& [output, input, scale] : signature.followers) {
    const int64_t padding =
        request.extents[input.port][input.axis] - request.shape.inputs[input.port][input.axis];
    // Rounds down, to keep every output that the input affects. The 1e-7 absorbs error in `scale`.
    const auto surplus = static_cast<int64_t>(static_cast<double>(padding) * scale * (1 + 1e-7));
    int64_t& size = computed[output.port][output.axis];
    size = std::min(size, std::max<int64_t>(own[output.port][output.axis] - surplus, 1));
  }
  return computed;
}

}  // namespace

void Response::Output::AppendTo(std::string& bytes) const {
  if (IsEmpty(shape)) return;
  const size_t element_bytes = padded_bytes.size() / ElementCount(padded_shape);
  bytes.reserve(bytes.size() + ElementCount(shape) * element_bytes);
  ForEachUnpaddedRun(shape, padded_shape, [&](int64_t start, int64_t length) {
    bytes.append(AsChars(padded_bytes).data() + start * element_bytes, length * element_bytes);
  });
}

Collation Arrange(const Signature& signature, const QueueOptions& options, const Batch& batch) {
  Collation collation;
  std::vector<Shape> largest = batch.requests[0]->extents;
  for (const auto& request : batch.requests) {
    Enclose(request->extents, largest);
    collation.seats.push_back({.own_part = PartFor(request->extents, collation.parts)});
  }
  int64_t sent_bytes = 0;
  for (size_t i = 0; i < batch.requests.size(); ++i) {
    const BatchShape& shape = batch.requests[i]->shape;
    Collation::PartPosition& seat = collation.seats[i];
    seat.part =
        options.padding == PaddingMode::kZeros ? PartFor(largest, collation.parts) : seat.own_part;
    seat.first_item = collation.parts[seat.part].items;
    collation.parts[seat.part].items += shape.items;
    sent_bytes += shape.items * ItemBytes(signature, shape.inputs);
  }
  BatchShape& smallest =
      *std::ranges::min_element(collation.parts, {}, [&](const BatchShape& part) {
        return std::pair(part.items == 0, ItemBytes(signature, part.inputs));
      });
  int64_t bytes = 0;
  for (const BatchShape& part : collation.parts)
    bytes += part.items * ItemBytes(signature, part.inputs);
  const int64_t filler_bytes = ItemBytes(signature, smallest.inputs);
  const int64_t fillers = FilledSize(signature, options, batch, bytes, filler_bytes) - batch.items;
  smallest.items += fillers;
  bytes += fillers * filler_bytes;
  if (bytes > 0)
    collation.padding_ratio = 1 - static_cast<double>(sent_bytes) / static_cast<double>(bytes);
  return collation;
}

absl::StatusOr<worker::RunBatch> Collate(const Signature& signature, const Batch& batch,
                                         const Collation& collation, SharedMemory& slot) {
  ASSIGN_OR_RETURN(const auto layouts, LayOutParts(signature.inputs, collation.parts, 0));
  RETURN_IF_ERROR(slot.Reserve(layouts.back().end));
  worker::RunBatch command;
  command.set_model(batch.model);
  command.set_is_probe(batch.is_probe);
  command.set_input_bytes(layouts.back().end);
  for (size_t p = 0; p < layouts.size(); ++p) {
    const BatchShape& part = collation.parts[p];
    worker::Part& message = *command.add_parts();
    message.set_items(part.items);
    WriteShapes(part.inputs, *message.mutable_inputs());
    for (size_t i = 0; i < layouts[p].tensors.size(); ++i) {
      const auto& [offset, item_bytes] = layouts[p].tensors[i];
      PaddingWriter writer(signature.inputs[i], slot.bytes().data() + offset);
      for (size_t r = 0; r < batch.requests.size(); ++r) {
        if (collation.seats[r].part != p || batch.is_probe) continue;
        const Request& request = *batch.requests[r];
        writer.Write(request.inputs[i],
                     StackedShape(signature, request.shape.inputs[i], request.shape.items),
                     StackedShape(signature, part.inputs[i], request.shape.items));
      }
      writer.FillUpTo(slot.bytes().data() + offset + part.items * item_bytes, item_bytes);
    }
  }
  return command;
}

absl::StatusOr<std::vector<Response>> Split(const Signature& signature, const Batch& batch,
                                            const Collation& collation,
                                            const worker::BatchResult& result, Duration elapsed,
                                            SharedMemory& slot) {
  if (result.parts_size() != std::ssize(collation.parts))
    return InvalidArgument("there are ", result.parts_size(), " results for ",
                           collation.parts.size(), " parts");
  std::vector<BatchShape> outputs = collation.parts;
  for (int p = 0; p < result.parts_size(); ++p) {
    ASSIGN_OR_RETURN(outputs[p].inputs, ReadShapes(result.parts(p).outputs(), signature.outputs));
  }
  ASSIGN_OR_RETURN(const auto inputs, LayOutParts(signature.inputs, collation.parts, 0));
  ASSIGN_OR_RETURN(const auto layouts, LayOutParts(signature.outputs, outputs, inputs.back().end));
  RETURN_IF_ERROR(slot.Follow(layouts.back().end));

  const auto believed = [&](int64_t ns) { return std::clamp<int64_t>(ns, 0, elapsed.count()); };
  std::vector<Response> responses;
  for (size_t r = 0; r < batch.requests.size(); ++r) {
    const Request& request = *batch.requests[r];
    const auto& [part, first_item, own_part] = collation.seats[r];
    Response& response = responses.emplace_back(
        Response{.batch_items = batch.items,
                 .queued = batch.formed - request.arrived,
                 .timings = {believed(result.h2d_ns()), believed(result.compute_ns()),
                             believed(result.d2h_ns())},
                 .worker_ns = believed(result.worker_ns())});
    const std::vector<Shape>& computed = outputs[part].inputs;
    const std::vector<Shape> cropped =
        CroppedShapes(signature, request, computed, outputs[own_part].inputs);
    const int64_t items = request.shape.items;
    for (size_t i = 0; i < computed.size(); ++i) {
      const auto& [offset, item_bytes] = layouts[part].tensors[i];
      response.outputs.push_back(
          {StackedShape(signature, cropped[i], items), StackedShape(signature, computed[i], items),
           slot.bytes().subspan(offset + first_item * item_bytes, items * item_bytes)});
    }
  }
  return responses;
}

}  // namespace inferry
