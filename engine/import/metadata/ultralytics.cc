#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/import/metadata/sources.h"
#include "nlohmann/json.hpp"

namespace inferry {
namespace {

constexpr size_t kMostClasses = size_t{1} << 20;

// Unquotes a string literal. Returns anything else unchanged.
std::string Unquoted(absl::string_view literal) {
  if (literal.size() < 2 || (literal[0] != '"' && literal[0] != '\'')) return std::string(literal);
  if (const auto json = nlohmann::json::parse(literal, nullptr, false); json.is_string())
    return json.get<std::string>();
  // Python's \xe9 is a character, where C's is a byte.
  const std::string inner = absl::StrReplaceAll(literal.substr(1, literal.size() - 2),
                                                {{"\\\\", "\\\\"}, {"\\x", "\\u00"}});
  std::string text;
  return absl::CUnescape(inner, &text) ? text : inner;
}

// The entries of a list or a dictionary, in Python or JSON. Those of a list are keyed by position.
// Nested values are left as text.
absl::StatusOr<std::vector<std::pair<std::string, std::string>>> Entries(absl::string_view text) {
  std::vector<std::pair<std::string, std::string>> entries;
  text = absl::StripAsciiWhitespace(text);
  std::string key = "0";
  size_t start = 1;
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote != 0) {
      if (letter == '\\') ++i;
      if (letter == quote) quote = 0;
      continue;
    }
    if (letter == '"' || letter == '\'') quote = letter;
    if (absl::StrContains("[{(", letter)) ++depth;
    if (depth == 0) break;
    if (absl::StrContains("]})", letter)) --depth;
    if (depth > 1 || (depth == 1 && letter != ':' && letter != ',')) continue;
    const absl::string_view token = absl::StripAsciiWhitespace(text.substr(start, i - start));
    start = i + 1;
    if (letter == ':') {
      key = Unquoted(token);
    } else if (!token.empty()) {
      entries.emplace_back(key, Unquoted(token));
      key = absl::StrCat(entries.size());
    }
    if (depth == 0) return entries;
  }
  return InvalidArgument(Quoted(text), " is no list or dictionary");
}

absl::Status ReadNames(absl::string_view text, FileMetadata& metadata) {
  ASSIGN_OR_RETURN(const auto entries, Entries(text));
  std::vector<std::string> labels;
  for (const auto& [key, name] : entries) {
    size_t index = 0;
    if (!absl::SimpleAtoi(key, &index) || index >= kMostClasses)
      return InvalidArgument(Quoted(key), " is no class number");
    labels.resize(std::max(labels.size(), index + 1));
    labels[index] = Printable(name);
  }
  metadata.labels = std::move(labels);
  metadata.label_file.clear();
  return absl::OkStatus();
}

bool IsTrue(absl::string_view literal) { return absl::EqualsIgnoreCase(literal, "true"); }

bool HasSuppression(absl::string_view export_arguments) {
  const auto entries = Entries(export_arguments);
  return entries.ok() && std::ranges::any_of(*entries, [](const auto& entry) {
           return entry.first == "nms" && IsTrue(entry.second);
         });
}

// A description reads "Ultralytics NAME model trained on PATH", and the path may hold any word.
bool IsDetr(const std::string& head, const std::string& description) {
  const std::string architecture =
      head.empty() ? description.substr(0, description.find(" model")) : head;
  return absl::StrContains(
      absl::StrReplaceAll(absl::AsciiStrToLower(architecture), {{"-", ""}, {"_", ""}}), "rtdetr");
}

}  // namespace

absl::Status ReadUltralyticsMetadata(const Properties& properties, FileMetadata& metadata) {
  const auto value = [&](const char* key) {
    const auto found = properties.find(key);
    return found == properties.end() ? std::string() : found->second;
  };
  const bool is_whole = value("author") == "Ultralytics";
  // YOLOv5's own exporter records only these two.
  const bool has_names = !value("names").empty() && (is_whole || !value("stride").empty());
  const absl::Status names =
      has_names ? Annotate(ReadNames(value("names"), metadata), "the property \"names\"")
                : absl::OkStatus();
  if (!is_whole) return names;
  // RT-DETR's task is "detect", but its output rows have another format.
  const std::string task = IsDetr(value("head"), value("description")) ? "RT-DETR" : value("task");
  if (IsTrue(value("end2end")) || HasSuppression(value("args"))) {
    metadata.yolo_head = "end_to_end";
  } else if (!value("end2end").empty()) {
    metadata.yolo_head = "plain";
  }
  metadata.channels = "rgb";
  metadata.means = {0};
  metadata.deviations = {255};
  metadata.resize = task == "classify" ? "crop" : "letterbox";
  metadata.decoder = task == "classify" ? "classes" : task == "detect" ? "ultralytics" : task;
  const auto size = Entries(value("imgsz"));
  if (!size.ok() || size->size() != 2 || !absl::SimpleAtoi(size->at(0).second, &metadata.height) ||
      !absl::SimpleAtoi(size->at(1).second, &metadata.width))
    metadata.height = metadata.width = 0;
  return names;
}

absl::Status ReadUltralyticsMetadata(absl::string_view dictionary, FileMetadata& metadata) {
  const auto entries = Entries(dictionary);
  if (!entries.ok()) return absl::OkStatus();
  return ReadUltralyticsMetadata(Properties(entries->begin(), entries->end()), metadata);
}

}  // namespace inferry
