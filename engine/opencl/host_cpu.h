#ifndef INFERRY_ENGINE_OPENCL_HOST_CPU_H_
#define INFERRY_ENGINE_OPENCL_HOST_CPU_H_

#include <cstdint>
#include <optional>

namespace inferry {

// Host CPU features that OpenCL drivers do not report.

// Whether there is a four-byte dot product instruction at this vector width.
bool HostHasByteProducts(int64_t lanes);

// Whether a core does two 512-bit additions beside two multiply-adds, as from Zen 4 on.
bool HostHasSeparateAdders();

// The L2 cache size, if the system reports it.
std::optional<uint64_t> HostCoreCacheBytes();

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_HOST_CPU_H_
