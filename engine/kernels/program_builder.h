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

  // The number by which a step names `file`.cl under these macros.
  int AddVariant(absl::string_view file, Macros macros = {});

  // neon.cl if it applies, common.cl, views.cl, the variants, and steps.cl with the one kernel.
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
};

// The text of a .cl file in this folder, embedded at build time.
absl::string_view KernelSource(absl::string_view file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_PROGRAM_BUILDER_H_
