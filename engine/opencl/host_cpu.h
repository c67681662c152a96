#ifndef INFERRY_ENGINE_OPENCL_HOST_CPU_H_
#define INFERRY_ENGINE_OPENCL_HOST_CPU_H_

#include <cstdint>
#include <optional>

namespace inferry {

// What a CPU's driver does not say, or does not know, of the cores that this process runs on.

// Whether an instruction sums four products of bytes into each of this many lanes.
bool HostHasByteProducts(int64_t lanes);

// The size of the second-level cache, if the system tells it.
std::optional<uint64_t> HostCoreCacheBytes();

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_HOST_CPU_H_
