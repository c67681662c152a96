#include "engine/kernels/program_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace inferry {
namespace {

// With the files that it includes, since no driver can see those.
std::string ExpandedSource(absl::string_view file) {
  std::string text;
  for (absl::string_view line : absl::StrSplit(KernelSource(file), '\n')) {
    if (absl::ConsumePrefix(&line, "#include \"")) {
      text += ExpandedSource(absl::StripSuffix(line, ".cl\""));
    } else {
      absl::StrAppend(&text, line, "\n");
    }
  }
  return text;
}

}  // namespace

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
      "\n#define HAS_BYTE_INSTRUCTION ", target_.has_byte_instruction ? 1 : 0,
      "\n#define FOR_NEON ", target_.is_neon ? 1 : 0, "\n",
      target_.is_neon ? KernelSource("neon") : "", KernelSource("common"), KernelSource("views"),
      KernelSource("integers"), KernelSource("layer"));
  std::string cases;
  for (size_t number = 0; number < variants_.size(); ++number) {
    const auto& [file, macros] = variants_[number];
    const std::string prefix = absl::StrCat(file, number, "_");
    for (const auto& [name, value] : macros)
      absl::StrAppend(&text, "#define ", name, " ", value, "\n");
    absl::StrAppend(&text, absl::StrReplaceAll(ExpandedSource(file), {{"$", prefix}}));
    for (const auto& [name, value] : macros) absl::StrAppend(&text, "#undef ", name, "\n");
    absl::StrAppend(&cases, " VARIANT(", number, ", ", prefix, ")");
  }
  absl::StrAppend(&text, "#define VARIANTS", cases, "\n", ExpandedSource("steps"));
  return text;
}

}  // namespace inferry
