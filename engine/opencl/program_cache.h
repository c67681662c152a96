#ifndef INFERRY_ENGINE_OPENCL_PROGRAM_CACHE_H_
#define INFERRY_ENGINE_OPENCL_PROGRAM_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/core/device_info.h"
#include "engine/opencl/handle.h"

namespace inferry {

// A program with one kernel, named "run".
struct ProgramSource {
  std::string name;  // For messages.
  std::string text;
};

// Builds each program once per device, and keeps the binaries on disk for other processes. A file
// that is missing, damaged, refused by the driver or cannot be written only costs a build.
class ProgramCache {
 public:
  // The context must outlive the cache. An empty `directory` keeps nothing on disk.
  ProgramCache(cl_context context, cl_device_id device, const DeviceInfo& info,
               std::filesystem::path directory, uint64_t most_bytes);

  // The kernel is shared, so its arguments are set at each launch. The cache keeps a few that
  // nobody uses.
  absl::StatusOr<SharedKernel> GetKernel(const ProgramSource& source);

  int built_from_source() const { return built_from_source_; }

  // Keep bytes on disk for this device, as binaries are kept. `key` may be any text.
  std::optional<std::string> Load(absl::string_view name, absl::string_view key) const;
  absl::Status Save(absl::string_view name, absl::string_view key, absl::string_view bytes) const;

 private:
  std::filesystem::path PathOf(absl::string_view name, absl::string_view key) const;
  ClProgram FromBinary(absl::string_view binary) const;
  absl::StatusOr<ClProgram> Build(const ProgramSource& source) const;

  cl_context context_;
  cl_device_id device_;
  std::string device_identity_;
  std::filesystem::path directory_;
  uint64_t most_bytes_;
  std::map<std::string, SharedKernel> kernels_;
  int built_from_source_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_PROGRAM_CACHE_H_
