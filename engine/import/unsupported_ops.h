#ifndef INFERRY_ENGINE_IMPORT_UNSUPPORTED_OPS_H_
#define INFERRY_ENGINE_IMPORT_UNSUPPORTED_OPS_H_

#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace inferry {

// Collects all unsupported operators into one error.
class UnsupportedOps {
 public:
  // `manual` is the page that lists the format's operators. It is the default advice.
  explicit UnsupportedOps(const char* manual) : manual_(manual) {}

  void Add(const std::string& name, const char* advice) {
    ++counts_[name];
    advice_.insert(advice != nullptr ? advice
                                     : absl::StrCat(manual_, " lists the operators that run"));
  }

  absl::Status status() const {
    if (counts_.empty()) return absl::OkStatus();
    const auto with_count = [](std::string* out, const auto& entry) {
      absl::StrAppend(out, entry.first, " (", entry.second, "x)");
    };
    return absl::UnimplementedError(
        absl::StrCat("unsupported operators: ", absl::StrJoin(counts_, ", ", with_count), "; ",
                     absl::StrJoin(advice_, "; ")));
  }

 private:
  const char* manual_;
  std::map<std::string, int> counts_;
  std::set<std::string> advice_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_UNSUPPORTED_OPS_H_
