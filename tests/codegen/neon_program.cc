// Prints the OpenCL program that the engine writes for a Raspberry Pi's cores and a model with
// every kind of convolution.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <vector>

#include "engine/kernels/program_builder.h"
#include "engine/kernels/registry.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

void AddLayers(ProgramBuilder& program, int64_t channels, const Window& window, bool is_depthwise) {
  const int64_t groups = is_depthwise ? channels : 1;
  const Shape input = {1, 16, 16, is_depthwise ? channels : 8};
  std::vector<Graph> graphs;
  // Swish has the most constants, which compete with the sums for registers.
  for (const ScalarFunction* function : {&kIdentity, &kSwish}) {
    GraphBuilder b;
    graphs.push_back(
        b.Finish({b.AddConv(b.Input(input), channels, window, groups, {.function = function})}));
  }
  for (const bool is_signed : {false, true})
    graphs.push_back(QuantizedConv(is_signed, input, channels, window, groups));
  for (const Graph& graph : graphs) Must(CreateKernel(program, graph, graph.nodes[0]));
}

}  // namespace
}  // namespace inferry

int main() {
  const inferry::WideTarget target({.driver = "Portable Computing Language",
                                    .is_cpu = true,
                                    .compute_units = 4,
                                    .native_float_lanes = 4,
                                    .vector_registers = 32});
  inferry::ProgramBuilder program(target, size_t{1} << 30);
  // The number of channels chooses the tile.
  for (int64_t channels = 4; channels <= 128; channels += 4) {
    for (const int64_t size : {1, 3})
      inferry::AddLayers(program, channels, inferry::Square(size), false);
  }
  for (const int64_t size : {3, 5}) {
    for (const int64_t stride : {1, 2})
      inferry::AddLayers(program, 32, inferry::Square(size, stride), true);
  }
  std::cout << program.Source();
  return 0;
}
