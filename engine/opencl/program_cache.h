#ifndef INFERRY_ENGINE_OPENCL_PROGRAM_CACHE_H_
#define INFERRY_ENGINE_OPENCL_PROGRAM_CACHE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/device/device_info.h"
#include "engine/opencl/handle.h"

namespace inferry {

// A program with one kernel, named "run".
struct ProgramSource {
  std::string name;  // For messages.
  std::string text;
  size_t work_group_size = 1;  // The minimum that the kernel must support.
  int patience = 1;            // Multiplies the build time limit.
};

using SharedProgram = std::shared_ptr<ClProgram::element_type>;

struct BuiltKernel {
  SharedProgram program;
  ClKernel kernel;
  size_t largest_work_group;  // It may be smaller than the device's.

  cl_kernel get() const { return kernel.get(); }
};

// Builds each program once per device, and keeps the binaries on disk for other processes. A file
// that is missing, damaged, refused by the driver or cannot be written only costs a build.
class ProgramCache {
 public:
  // The context must outlive the cache. An empty `directory` keeps nothing on disk.
  ProgramCache(cl_context context, cl_device_id device, const DeviceInfo& info,
               std::filesystem::path directory, uint64_t most_bytes,
               std::chrono::duration<double> build_limit);

  // Each kernel has its own arguments, and shares its program. Some unused programs stay cached.
  absl::StatusOr<BuiltKernel> GetKernel(const ProgramSource& source);

  // `hook` is called, on any thread, whenever a program has no usable binary.
  void BeforeSourceBuild(void (*hook)()) { before_source_build_ = hook; }

  int built_from_source() const { return built_from_source_; }
  // A build has passed its limit and may never end. Drivers build one program at a time, so this
  // process builds no more, and should end without running destructors.
  bool has_hung_build() const { return has_hung_build_; }

  std::chrono::duration<double> build_limit() const { return build_limit_; }

  // Load and save other per-device data in the disk cache. `key` may be any text.
  std::optional<std::string> Load(absl::string_view name, absl::string_view key) const;
  absl::Status Save(absl::string_view name, absl::string_view key, absl::string_view bytes) const;

 private:
  std::filesystem::path PathOf(absl::string_view name, absl::string_view key) const;
  absl::StatusOr<SharedProgram> GetProgram(const ProgramSource& source);

  cl_context context_;
  cl_device_id device_;
  std::string device_identity_;
  std::filesystem::path directory_;
  uint64_t most_bytes_;
  std::chrono::duration<double> build_limit_;
  std::atomic<bool> has_hung_build_ = false;
  std::map<std::string, SharedProgram> programs_;
  int built_from_source_ = 0;
  void (*before_source_build_)() = [] {};
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_PROGRAM_CACHE_H_
