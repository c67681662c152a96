#include "engine/opencl/transfer_buffer.h"

#include <algorithm>

#include "absl/memory/memory.h"
#include "engine/core/status_macros.h"

namespace inferry {

absl::StatusOr<std::unique_ptr<TransferBuffer>> TransferBuffer::Create(
    Device& device, absl::Span<std::byte> memory) {
  memory = memory.first(std::min(memory.size(), device.max_buffer_bytes()));
  auto buffer = absl::WrapUnique(new TransferBuffer(device.queue(), memory));
  if (!device.maps_transfers()) {
    ASSIGN_OR_RETURN(buffer->copy_, device.Allocate(memory.size()));
    return buffer;
  }
  cl_int error = CL_SUCCESS;
  buffer->wrapped_.reset(clCreateBuffer(device.context(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                        memory.size(), memory.data(), &error));
  RETURN_IF_ERROR(ClStatus(error, "clCreateBuffer"));
  RETURN_IF_ERROR(buffer->ToHost(0, 0).status());
  RETURN_IF_ERROR(ClStatus(clFinish(device.queue()), "clFinish"));
  return buffer;
}

TransferBuffer::~TransferBuffer() {
  if (mapped_) clEnqueueUnmapMemObject(queue_, get(), memory_.data(), 0, nullptr, nullptr);
  clFinish(queue_);  // The memory may go once this returns.
}

absl::StatusOr<ClEvent> TransferBuffer::ToDevice(size_t end) {
  cl_event event = nullptr;
  if (wrapped_ == nullptr) {
    RETURN_IF_ERROR(
        ClStatus(clEnqueueWriteBuffer(queue_, get(), CL_FALSE, 0, std::max<size_t>(end, 1),
                                      memory_.data(), 0, nullptr, &event),
                 "clEnqueueWriteBuffer"));
  } else {
    RETURN_IF_ERROR(
        ClStatus(clEnqueueUnmapMemObject(queue_, get(), memory_.data(), 0, nullptr, &event),
                 "clEnqueueUnmapMemObject"));
    mapped_ = false;
  }
  return ClEvent(event);
}

absl::StatusOr<ClEvent> TransferBuffer::ToHost(size_t begin, size_t end) {
  cl_event event = nullptr;
  if (wrapped_ == nullptr) {
    RETURN_IF_ERROR(ClStatus(
        clEnqueueReadBuffer(queue_, get(), CL_FALSE, begin, std::max<size_t>(end - begin, 1),
                            memory_.data() + begin, 0, nullptr, &event),
        "clEnqueueReadBuffer"));
  } else {
    // All of it, since the next batch's inputs may lie anywhere. A buffer made over host memory
    // maps to that memory.
    cl_int error = CL_SUCCESS;
    clEnqueueMapBuffer(queue_, get(), CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0, memory_.size(), 0,
                       nullptr, &event, &error);
    RETURN_IF_ERROR(ClStatus(error, "clEnqueueMapBuffer"));
    mapped_ = true;
  }
  return ClEvent(event);
}

}  // namespace inferry
