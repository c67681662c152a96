#ifndef INFERRY_SCHEDULER_WORKER_DEVICE_CHECK_H_
#define INFERRY_SCHEDULER_WORKER_DEVICE_CHECK_H_

#include "absl/status/status.h"
#include "engine/device/kernel_options.h"
#include "engine/opencl/device.h"
#include "protos/worker.pb.h"

namespace inferry {

// The worker's part of `inferry devices --report`.

// Compares each layer of CheckModel with its reference, and times it. A wrong result is reported in
// the reply's layers, not as an error.
absl::Status ReportOnKernels(Device& device, const KernelOptions& kernels, worker::Reply& reply);

// Measures H2D and D2H bandwidth, for a device that copies rather than maps.
absl::Status TimeTransfers(Device& device, worker::TransferCheck& result);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_WORKER_DEVICE_CHECK_H_
