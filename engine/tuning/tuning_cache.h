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

// Tunings in a device's cache, keyed by graph, options and core count. LoadTuning returns the
// defaults if there is none.
Tuning LoadTuning(Device& device, const Model& model);
absl::Status SaveTuning(Device& device, const Model& model, const Tuning& tuning);

// The progress of the search for working kernels.
struct Verdict {
  Tuning tuning;
  bool has_passed = false;
  bool has_timed_out = false;         // A process gave up at a build's time limit.
  std::vector<std::string> warnings;  // What went wrong on the way.
};

// A verdict is keyed by the graph, its options, the initial tuning, the programs' source and the
// build time limit.
std::string VerdictKey(Device& device, const Model& model, const Tuning& tuning,
                       absl::Span<const ProgramSource> programs);
std::optional<Verdict> LoadVerdict(Device& device, const std::string& key);
absl::Status SaveVerdict(Device& device, const std::string& key, const Verdict& verdict);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_TUNING_CACHE_H_
