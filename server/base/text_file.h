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

// Strips a byte-order mark and converts line ends to LF. Refuses UTF-16.
absl::StatusOr<std::string> NormalizeText(absl::string_view text);
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

struct TextProtoOptions {
  // If set, unknown keys are not errors, and their paths, such as "input.optional", are added here.
  std::vector<std::string>* unknown_keys = nullptr;
  google::protobuf::TextFormat::ParseInfoTree* places = nullptr;
};

// Reads protobuf's text format. Errors start with "file:line:column", and suggest the nearest key.
absl::Status ParseTextProto(absl::string_view text, const std::filesystem::path& file,
                            google::protobuf::Message& message, const TextProtoOptions& options);

}  // namespace inferry

#endif  // INFERRY_SERVER_BASE_TEXT_FILE_H_
