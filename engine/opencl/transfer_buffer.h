#ifndef INFERRY_ENGINE_OPENCL_TRANSFER_BUFFER_H_
#define INFERRY_ENGINE_OPENCL_TRANSFER_BUFFER_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/opencl/device.h"

namespace inferry {

// Host memory that carries batches to a device and back. A device that maps transfers computes in
// that very memory; any other gets a buffer of the same size, and the tensors are copied.
//
// Between batches the memory is the host's. From ToDevice until ToHost has finished it is the
// device's.
class TransferBuffer {
 public:
  // `memory` starts on a page and outlives the result.
  static absl::StatusOr<std::unique_ptr<TransferBuffer>> Create(Device& device,
                                                                absl::Span<std::byte> memory);

  TransferBuffer(const TransferBuffer&) = delete;
  TransferBuffer& operator=(const TransferBuffer&) = delete;
  ~TransferBuffer();

  absl::Span<std::byte> memory() const { return memory_; }
  cl_mem get() const { return wrapped_ != nullptr ? wrapped_.get() : copy_.get(); }

  // Both only enqueue, and return the command's event. The inputs come first in the memory. OpenCL
  // cannot move nothing, so at least one byte moves.
  absl::StatusOr<ClEvent> ToDevice(size_t end);
  absl::StatusOr<ClEvent> ToHost(size_t begin, size_t end);

 private:
  TransferBuffer(cl_command_queue queue, absl::Span<std::byte> memory)
      : queue_(queue), memory_(memory) {}

  cl_command_queue queue_;
  absl::Span<std::byte> memory_;
  ClMemory wrapped_;
  bool mapped_ = false;
  Buffer copy_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_TRANSFER_BUFFER_H_
