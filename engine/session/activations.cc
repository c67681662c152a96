#include "engine/session/activations.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/base/status_macros.h"

namespace inferry {

absl::Status Activations::GrowArena(const ExecutionPlan& plan) {
  const ArenaPlan& arena = plan.memory.arena;
  arena_buffers_ = std::max(arena_buffers_, arena.buffer_bytes.size());
  return arena_->Grow(device_, arena, plan.steps.scratch_bytes, zeroes_arena_);
}

absl::StatusOr<std::vector<int>> Activations::GrowImages(const ImagePlan& plan) {
  std::vector<int> numbers;
  std::map<size_t, int> untaken;  // By format, the first image that may be free.
  for (const ImageBlock& wanted : plan.blocks) {
    int number = untaken[wanted.channel_bytes];
    while (number < std::ssize(images_) &&
           images_[number].block.channel_bytes != wanted.channel_bytes)
      ++number;
    untaken[wanted.channel_bytes] = number + 1;
    numbers.push_back(number);
    const bool is_new = number == std::ssize(images_);
    const ImageBlock block = is_new ? wanted : images_[number].block.Covering(wanted);
    if (!is_new && block.bytes() == images_[number].block.bytes()) continue;
    if (block.bytes() > device_.max_buffer_bytes())
      return absl::ResourceExhaustedError("an image for all sizes so far would be too large");
    ASSIGN_OR_RETURN(Buffer memory,
                     device_.AllocateImage(block.width, block.height, block.channel_bytes));
    if (is_new) images_.emplace_back();
    images_[number] = {block, std::move(memory)};
  }
  return numbers;
}

void Activations::AppendTo(LaunchMemory& memory) const {
  for (const Buffer& buffer : absl::MakeSpan(arena_->buffers()).subspan(0, arena_buffers_))
    memory.buffers.push_back(buffer.get());
  memory.scratch = arena_->scratch().get();
  for (const Image& image : images_) memory.images.push_back(image.memory.get());
}

absl::StatusOr<Tensor> ReadTensor(const Device& device, const LaunchMemory& memory,
                                  const TensorPlace& place, const Shape& shape) {
  Tensor tensor(place.type.dtype, shape);
  if (IsEmpty(shape)) return tensor;
  const size_t element_bytes = SizeOf(tensor.dtype());
  const size_t line_bytes = (shape.empty() ? 1 : shape.back()) * element_bytes;
  const size_t lines = tensor.bytes().size() / line_bytes;
  size_t stride = place.pitch == 0 ? line_bytes : place.pitch * element_bytes;
  std::vector<std::byte> stored;
  if (place.space == Location::Space::kImage) {
    const ImageBlock block = ImageBlock::For(shape, tensor.dtype(), 1);
    stored.resize(block.bytes());
    stride = stored.size() / lines;
    const size_t origin[] = {0, 0, 0};
    const size_t region[] = {static_cast<size_t>(block.width), static_cast<size_t>(block.height),
                             1};
    RETURN_IF_ERROR(
        ClStatus(clEnqueueReadImage(device.queue(), memory.images[place.index], CL_TRUE, origin,
                                    region, 0, 0, stored.data(), 0, nullptr, nullptr),
                 "clEnqueueReadImage"));
  } else {
    stored.resize((lines - 1) * stride + line_bytes);
    RETURN_IF_ERROR(ClStatus(
        clEnqueueReadBuffer(device.queue(), memory.buffers[place.index], CL_TRUE, place.offset,
                            stored.size(), stored.data(), 0, nullptr, nullptr),
        "clEnqueueReadBuffer"));
  }
  for (size_t line = 0; line < lines; ++line)
    std::copy_n(&stored[line * stride], line_bytes, &tensor.mutable_bytes()[line * line_bytes]);
  return tensor;
}

}  // namespace inferry
