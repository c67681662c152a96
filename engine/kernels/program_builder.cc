#include "engine/kernels/program_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace inferry {

Macros TypeMacros(const Graph& graph, const Node& node) {
  const auto name = [&](ValueId id) {
    return absl::StrCat(graph.values[id].type().is_quantized() ? "Q" : "",
                        NameOf(graph.values[id].dtype));
  };
  const bool is_whole = graph.DomainOf(node) == Domain::kWhole;
  Macros macros = {{"OUT_TYPE", name(node.outputs[0])},
                   {"NUMBERS", is_whole ? "Wholes" : "Reals"},
                   {"IS_WHOLE", is_whole ? "1" : "0"}};
  for (size_t i = 0; i < node.inputs.size(); ++i)
    macros[absl::StrCat("TYPE_", i)] = name(node.inputs[i]);
  return macros;
}

int ProgramBuilder::AddVariant(absl::string_view file, Macros macros) {
  Variant variant{std::string(file), std::move(macros)};
  const auto number = static_cast<int>(std::ranges::find(variants_, variant) - variants_.begin());
  if (number == std::ssize(variants_)) variants_.push_back(std::move(variant));
  return number;
}

std::string ProgramBuilder::Source() const {
  std::string text = absl::StrCat(
      "#define LANES ", target_.lanes, "\n#define ON_HOST_CPU ", target_.chains_steps ? 1 : 0,
      "\n#define HAS_VNNI ", target_.has_vnni ? 1 : 0, "\n#define FOR_NEON ",
      target_.is_neon ? 1 : 0, "\n", target_.is_neon ? KernelSource("neon") : "",
      KernelSource("common"), KernelSource("views"));
  std::string cases;
  for (size_t number = 0; number < variants_.size(); ++number) {
    const auto& [file, macros] = variants_[number];
    const std::string prefix = absl::StrCat(file, number, "_");
    for (const auto& [name, value] : macros)
      absl::StrAppend(&text, "#define ", name, " ", value, "\n");
    absl::StrAppend(&text, absl::StrReplaceAll(KernelSource(file), {{"$", prefix}}));
    for (const auto& [name, value] : macros) absl::StrAppend(&text, "#undef ", name, "\n");
    absl::StrAppend(&cases, " VARIANT(", number, ", ", prefix, ")");
  }
  absl::StrAppend(&text, "#define VARIANTS", cases, "\n", KernelSource("steps"));
  return text;
}

}  // namespace inferry
