#ifndef INFERRY_ENGINE_KERNELS_PROGRAM_BUILDER_H_
#define INFERRY_ENGINE_KERNELS_PROGRAM_BUILDER_H_

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "engine/kernels/kernel.h"
#include "engine/memory/constant_pool.h"

namespace inferry {

using Macros = std::map<std::string, std::string>;

// For views.cl: the inputs' TYPE_0, TYPE_1 and so on, OUT_TYPE, and the node's domain as NUMBERS
// and IS_WHOLE.
Macros TypeMacros(const Graph& graph, const Node& node);

// Collects what a model's kernels need: their code, as one OpenCL program, and their constants.
class ProgramBuilder {
 public:
  ProgramBuilder(const WideTarget& target, size_t max_buffer_bytes)
      : target_(target), constants_(max_buffer_bytes) {}

  const WideTarget& target() const { return target_; }
  ConstantPool& constants() { return constants_; }

  // For the tuner: the next node takes this of its ways, the likeliest to be fastest being 0. Only
  // its first choice is open, and `ways` then tells among how many.
  void StartNode(int choice) { choice_ = choice, ways_ = 0; }
  template <typename Way>
  Way Choose(const std::vector<Way>& ways) {
    if (ways_ > 0) return ways[0];
    ways_ = static_cast<int>(ways.size());
    return ways[choice_ >= 0 && choice_ < ways_ ? choice_ : 0];
  }
  int ways() const { return ways_; }

  // The number by which a step names `file`.cl under these macros.
  int AddVariant(absl::string_view file, Macros macros = {});

  // neon.cl if it applies, the files that all kernels share, the variants, and steps.cl with the
  // one kernel.
  std::string Source() const;

 private:
  struct Variant {
    std::string file;
    Macros macros;

    bool operator==(const Variant&) const = default;
  };

  WideTarget target_;
  ConstantPool constants_;
  std::vector<Variant> variants_;
  int choice_ = 0;
  int ways_ = 0;
};

// The text of a .cl file in this folder, embedded at build time.
absl::string_view KernelSource(absl::string_view file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_PROGRAM_BUILDER_H_
