#include "clients/cli/local/verify/dump.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "clients/cli/io/tensors.h"
#include "engine/base/status_macros.h"

namespace inferry {

absl::Status Dump(const std::string& folder, absl::string_view kind,
                  absl::Span<const NamedTensor> tensors) {
  if (folder.empty()) return absl::OkStatus();
  for (size_t i = 0; i < tensors.size(); ++i) {
    // The number makes the file name unique, so the tensor's name can be sanitized.
    std::string safe = tensors[i].name.substr(0, 80);
    std::ranges::replace_if(
        safe, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    RETURN_IF_ERROR(
        WriteNpyFile(folder, absl::StrFormat("%s_%04d_%s", kind, i, safe), tensors[i].tensor));
  }
  return absl::OkStatus();
}

}  // namespace inferry
