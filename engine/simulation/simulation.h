#ifndef INFERRY_ENGINE_SIMULATION_SIMULATION_H_
#define INFERRY_ENGINE_SIMULATION_SIMULATION_H_

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/simulation/number_format.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Runs a graph's references twice: in FP32, and with inputs, weights and each layer's results
// rounded to another number format. Arithmetic inside a layer stays FP32.
class Simulation {
 public:
  // An input or a layer's result, over all items so far.
  struct Layer {
    std::string op;
    std::string output;
    std::string name;          // May be empty.
    double error = 0;          // The largest gap to the FP32 run, accumulated over earlier layers.
    double lowest = INFINITY;  // In the FP32 run, like the next.
    double highest = -INFINITY;
    double largest_weight = 0;  // By magnitude.
    int64_t weight_overflows = 0;
    int64_t overflows = 0;
  };

  struct Result {
    std::vector<Tensor> outputs;
    std::vector<Tensor> exact_outputs;
    std::vector<NamedTensor> layers;
  };

  // `graph` must be unfused.
  static absl::StatusOr<Simulation> Create(const Graph& graph, const NumberFormat& format);

  // For one item, in the graph's order.
  absl::StatusOr<Result> Run(absl::Span<const Tensor> inputs);

  const NumberFormat& format() const { return format_; }
  const std::vector<Layer>& layers() const { return layers_; }

 private:
  Simulation(const Graph& graph, NumberFormat format)
      : exact_(graph), rounded_(graph), format_(std::move(format)) {}

  void AddLayer(const Node& node);
  // Rounds `tensor`, which is the value `id`, and records its error.
  void Hold(ValueId id, const Tensor& exact, Tensor& tensor, Result& result);

  Graph exact_;
  Graph rounded_;
  NumberFormat format_;
  std::vector<Layer> layers_;
  std::map<ValueId, size_t> layer_of_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SIMULATION_SIMULATION_H_
