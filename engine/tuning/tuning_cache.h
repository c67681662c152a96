#ifndef INFERRY_ENGINE_TUNING_TUNING_CACHE_H_
#define INFERRY_ENGINE_TUNING_TUNING_CACHE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/kernels/tuning.h"
#include "engine/opencl/device.h"
#include "engine/session/model.h"

namespace inferry {

// Tunings in a device's cache. Each holds for one graph with its options, and one number of cores.
// Without one, these are the defaults.
Tuning LoadTuning(Device& device, const Model& model);
absl::Status SaveTuning(Device& device, const Model& model, const Tuning& tuning);

// How far the search for kernels that work has come.
struct Verdict {
  Tuning tuning;
  bool has_passed = false;
  bool has_timed_out = false;         // A process left this search at a build's time limit.
  std::vector<std::string> warnings;  // What went wrong on the way.
};

// A verdict holds for one graph with its options, the tuning that the search starts from, the text
// of its programs, and the limit on a build.
std::string VerdictKey(Device& device, const Model& model, const Tuning& tuning,
                       absl::Span<const ProgramSource> programs);
std::optional<Verdict> LoadVerdict(Device& device, const std::string& key);
absl::Status SaveVerdict(Device& device, const std::string& key, const Verdict& verdict);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_TUNING_CACHE_H_
