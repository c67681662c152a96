#include "engine/kernels/program_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace inferry {

int ProgramBuilder::AddVariant(absl::string_view file, Macros macros) {
  Variant variant{std::string(file), std::move(macros)};
  const auto number = static_cast<int>(std::ranges::find(variants_, variant) - variants_.begin());
  if (number == std::ssize(variants_)) variants_.push_back(std::move(variant));
  return number;
}

std::string ProgramBuilder::Source() const {
  std::string text = absl::StrCat("#define LANES ", target_.lanes, "\n#define CHAINS_STEPS ",
                                  target_.chains_steps ? 1 : 0, "\n", KernelSource("common"));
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
