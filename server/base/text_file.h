#ifndef INFERRY_SERVER_BASE_TEXT_FILE_H_
#define INFERRY_SERVER_BASE_TEXT_FILE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"

namespace inferry {

// Undoes what editors do to a file: a byte-order mark, other line ends. UTF-16 is refused.
absl::StatusOr<std::string> NormalizeText(absl::string_view text);
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

struct TextProtoOptions {
  // If set, it gets the paths of unknown keys, such as "input.optional", which are then no error.
  std::vector<std::string>* unknown_keys = nullptr;
  google::protobuf::TextFormat::ParseInfoTree* places = nullptr;
};

// Reads protobuf's text format. Errors start with "file:line:column", and suggest the nearest key.
absl::Status ParseTextProto(absl::string_view text, const std::filesystem::path& file,
                            google::protobuf::Message& message, const TextProtoOptions& options);

}  // namespace inferry

#endif  // INFERRY_SERVER_BASE_TEXT_FILE_H_
