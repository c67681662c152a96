#include "server/daemon/status_line.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

std::string ShortList(const std::vector<std::string>& names) {
  constexpr size_t kMostNames = 3;
  std::string text = absl::StrJoin(absl::MakeConstSpan(names).subspan(0, kMostNames), ", ");
  if (names.size() > kMostNames)
    absl::StrAppend(&text, " and ", names.size() - kMostNames, " more");
  return Printable(text);
}

}  // namespace

std::string StatusLine(const ModelTable& models, const std::vector<DeviceSpec>& devices,
                       const std::vector<std::string>& devices_down) {
  std::vector<std::string> serving;
  std::vector<std::string> loading;
  std::vector<std::string> absent;
  for (const auto& [name, row] : models.Rows()) {
    const bool is_loading =
        std::ranges::count(row.unserved, ModelState::kLoading, &ModelTable::ModelStatus::state) > 0;
    if (is_loading) loading.push_back(name);
    if (!row.serving.empty()) {
      serving.push_back(name);
    } else if (!is_loading) {
      absent.push_back(name);
    }
  }
  std::vector<std::string> labels;
  labels.reserve(devices.size());
  for (const DeviceSpec& device : devices) labels.push_back(device.label);

  std::string line = absl::StrCat("Serving ", serving.empty() ? "no model" : ShortList(serving),
                                  " on ", ShortList(labels));
  if (!loading.empty()) absl::StrAppend(&line, "; compiling and loading ", ShortList(loading));
  if (!absent.empty()) absl::StrAppend(&line, "; unavailable: ", ShortList(absent));
  if (!devices_down.empty()) absl::StrAppend(&line, "; no worker on ", ShortList(devices_down));
  return line;
}

}  // namespace inferry
