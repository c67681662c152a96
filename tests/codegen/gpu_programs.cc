// Prints the OpenCL programs that the engine writes for a maker's card and some models, in both
// precisions. Each is a line with its variant, then its text, then a form feed.
// Usage: gpu-programs nvidia|amd|intel WAY MODEL...

#include <cstddef>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "engine/kernels/backend.h"
#include "engine/kernels/family.h"
#include "engine/session/model_file.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

DeviceInfo CardOf(const std::string& maker) {
  const std::map<std::string, DeviceInfo> cards = {
      {"nvidia", {.local_memory_bytes = 48 << 10, .compute_capability = 90, .vendor_id = kNvidia}},
      {"amd", {.local_memory_bytes = 64 << 10, .has_half_arithmetic = true, .vendor_id = kAmd}},
      {"intel",
       {.local_memory_bytes = 64 << 10,
        .has_half_arithmetic = true,
        .smallest_sub_group = 8,
        .vendor_id = kIntel}}};
  DeviceInfo card = cards.at(maker);
  card.max_work_group_size = 256;
  return card;
}

void PrintPrograms(const DeviceInfo& card, int candidate, const std::vector<std::string>& paths) {
  ProgramBuilder program(CpuTarget(card), size_t{1} << 30, ChooseGpuTarget(card, {}, {}));
  for (const std::string& path : paths) {
    for (const Precision precision : {Precision::kFp32, Precision::kFp16}) {
      const Model model = Must(LoadModelFile(path, {.kernels = {.precision = precision}}));
      for (const Node& node : model.graph.nodes) {
        program.StartNode(candidate);
        if (node.placement() == Placement::kDevice)
          Must(Backend::For(program).CreateKernel(program, model.graph, node));
      }
    }
  }
  const std::vector<ProgramSource> sources = program.Programs();
  for (size_t i = 0; i < sources.size(); ++i)
    std::cout << program.variants()[i].Key() << "\n" << sources[i].text << "\f";
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  inferry::PrintPrograms(inferry::CardOf(argv[1]), std::stoi(argv[2]), {argv + 3, argv + argc});
  return 0;
}
