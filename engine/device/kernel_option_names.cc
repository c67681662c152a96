#include "engine/device/kernel_option_names.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

constexpr std::initializer_list<const char*> kPrecisions = {"fp32", "fp16", "int8"};

// `names` are in the enum's order.
template <typename Enum>
absl::Status Set(const char* key, std::initializer_list<const char*> names, absl::string_view name,
                 Enum& value) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    return InvalidArgument(key, " is ", Quoted(name), "; use one of ", absl::StrJoin(names, ", "));
  value = static_cast<Enum>(found - names.begin());
  return absl::OkStatus();
}

}  // namespace

absl::Status SetByName(absl::string_view name, Family& value) {
  return Set("family", {"auto", "wide", "grid"}, name, value);
}

absl::Status SetByName(absl::string_view name, Precision& value) {
  return Set("precision", kPrecisions, name, value);
}

const char* NameOf(Precision precision) { return kPrecisions.begin()[static_cast<int>(precision)]; }

absl::Status SetByName(absl::string_view name, StorageKind& value) {
  return Set("storage", {"auto", "buffer", "image"}, name, value);
}

}  // namespace inferry
