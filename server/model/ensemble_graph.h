#ifndef INFERRY_SERVER_MODEL_ENSEMBLE_GRAPH_H_
#define INFERRY_SERVER_MODEL_ENSEMBLE_GRAPH_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protos/model_config.pb.h"

namespace inferry {

// The steps of a Triton ensemble, as a directed acyclic graph.
struct EnsembleGraph {
  struct Step {
    std::string model;
    std::string version;  // Empty for the newest.
    // From the member's names of tensors to the ensemble's.
    std::map<std::string, std::string> inputs;
    std::map<std::string, std::string> outputs;
  };

  // Checks all that needs no knowledge of the members.
  static absl::StatusOr<EnsembleGraph> Create(const inference::ModelConfig& config);

  std::vector<Step> steps;  // In topological order.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_ENSEMBLE_GRAPH_H_
