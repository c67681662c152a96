#ifndef INFERRY_SERVER_VISION_MISSING_SETTINGS_H_
#define INFERRY_SERVER_VISION_MISSING_SETTINGS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace inferry {

// Collects the `photo` settings that a model lacks, so that one error names them all.
class MissingSettings {
 public:
  // `example` is valid settings text, and `choices` describes the alternatives.
  void Add(std::string example, std::string choices) {
    examples_.push_back(std::move(example));
    choices_.push_back(std::move(choices));
  }
  size_t size() const { return examples_.size(); }

  // The message ends in a line to paste, with the choices as its comment.
  absl::Status status() const {
    if (examples_.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "its file does not say all that a photo needs (docs/photos.md). Add this line to "
        "NAME.photo.textproto beside the model, with the values that it was trained with: ",
        absl::StrJoin(examples_, "  "), "  # ", absl::StrJoin(choices_, "; ")));
  }

 private:
  std::vector<std::string> examples_;
  std::vector<std::string> choices_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_MISSING_SETTINGS_H_
