#include "engine/opencl/host_cpu.h"

#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace inferry {

bool HostHasByteProducts([[maybe_unused]] int64_t lanes) {
#ifdef __x86_64__
  if (lanes == 16) return __builtin_cpu_supports("avx512vnni");
  // AVX-VNNI, which Clang 14 has no name for.
  unsigned features = 0;
  unsigned unused = 0;
  return lanes == 8 && __builtin_cpu_supports("avx2") &&
         __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & (1U << 4)) != 0;
#elif defined(__aarch64__)
  return lanes == 4 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool HostHasSeparateAdders() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

std::optional<uint64_t> HostCoreCacheBytes() {
  const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? std::optional<uint64_t>(bytes) : std::nullopt;
}

}  // namespace inferry
