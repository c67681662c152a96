#ifndef INFERRY_ENGINE_SESSION_TUNING_CACHE_H_
#define INFERRY_ENGINE_SESSION_TUNING_CACHE_H_

#include "absl/status/status.h"
#include "engine/graph/graph.h"
#include "engine/kernels/tuning.h"
#include "engine/opencl/device.h"

namespace inferry {

// Tunings are kept beside the programs, for a graph's operators and shapes on a device with a given
// number of cores. Retrained weights keep theirs.

// The defaults if there is none, or if it is damaged.
Tuning LoadTuning(Device& device, const Graph& graph);

absl::Status SaveTuning(Device& device, const Graph& graph, const Tuning& tuning);

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_TUNING_CACHE_H_
