// Prints the OpenCL program that the engine writes for a Raspberry Pi's cores and a model with
// every kind of convolution, and attention.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <memory>
#include <vector>

#include "engine/kernels/backend.h"
#include "engine/kernels/program_builder.h"
#include "engine/ops/attention.h"
#include "engine/ops/dynamic_quantization.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

// A depth of 1 stands for depthwise.
void AddLayers(ProgramBuilder& program, int64_t depth, int64_t channels, const Window& window) {
  const int64_t groups = depth == 1 ? channels : 1;
  const Shape input = {1, 16, 16, depth * groups};
  std::vector<Graph> graphs;
  // Swish has the most constants, which compete with the sums for registers.
  for (const ScalarFunction* function : {&kIdentity, &kSwish}) {
    GraphBuilder b;
    graphs.push_back(
        b.Finish({b.AddConv(b.Input(input), channels, window, groups, {.function = function})}));
  }
  for (const bool is_signed : {false, true})
    graphs.push_back(
        QuantizedConv(is_signed, input, channels, window, groups, {is_signed ? -1.0F : 0, 6}));
  for (const Graph& graph : graphs) {
    // Every way that the tuner may choose, with the plainest epilogue.
    for (int way = 0; way == 0 || (&graph == graphs.data() && way < program.candidates()); ++way) {
      program.StartNode(way);
      Must(Backend::For(program).CreateKernel(program, graph, graph.nodes[0]));
    }
  }
}

void AddTransformerLayers(ProgramBuilder& program) {
  const auto add = [&](const Graph& graph) {
    program.StartNode(0);
    Must(Backend::For(program).CreateKernel(program, graph, graph.nodes[0]));
  };
  for (const ElementType& weights : {ElementType{DType::kInt8, {{1}, {0}}}, Uint8()}) {
    GraphBuilder b;
    add(b.Finish({b.Add(DynamicLayer(std::make_shared<Dense>(true, Epilogue{})),
                        {b.Input({64, 64}), b.Constant({96, 64}, weights), b.Constant({96}),
                         b.Input({64, 1}), b.Input({64, 1})})}));
  }
  GraphBuilder b;
  const ValueId heads = b.Input({2, 64, 64});
  Attention attention;
  attention.output_order = {0, 1, 2};
  add(b.Finish({b.Add(attention, {heads, heads, heads})}));
}

}  // namespace
}  // namespace inferry

// With any argument, for cores that have `sdot`.
int main(int argc, char** /*argv*/) {
  inferry::CpuTarget target({.driver = "Portable Computing Language",
                             .is_cpu = true,
                             .compute_units = 4,
                             .native_float_lanes = 4,
                             .vector_registers = 32});
  target.has_byte_products = target.has_byte_instruction = argc > 1;
  inferry::ProgramBuilder program(target, size_t{1} << 30);
  // The channels choose the tile and its last panel.
  for (const int64_t channels : {4, 8, 12, 16, 20, 24, 28}) {
    for (const int64_t size : {1, 3})
      inferry::AddLayers(program, 8, channels, inferry::Square(size));
  }
  inferry::AddLayers(program, 3, 32, inferry::Square(3, 2));
  for (const int64_t channels : {16, 24, 256})
    inferry::AddLayers(program, channels, channels, inferry::Square(3));
  for (const int64_t size : {3, 5}) {
    for (const int64_t stride : {1, 2})
      inferry::AddLayers(program, 1, 32, inferry::Square(size, stride));
  }
  inferry::AddTransformerLayers(program);
  std::cout << program.Programs()[0].text;
  return 0;
}
