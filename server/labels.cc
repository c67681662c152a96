#include "server/labels.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "server/text_file.h"

namespace inferry {
namespace {

using Labels = std::vector<std::string>;

constexpr size_t kMostClasses = size_t{1} << 20;
constexpr size_t kLongestLabel = 4096;  // A classification may repeat it 65,536 times.

// Spreadsheets quote a label that has a comma, and some published files have half of such a pair.
absl::string_view WithoutQuotes(absl::string_view label) {
  if (absl::EndsWith(label, "\"") && label.size() > 1 && label[0] == '"')
    return label.substr(1, label.size() - 2);
  const bool is_stray = absl::EndsWith(label, "\"") && std::ranges::count(label, '"') == 1 &&
                        label.size() > 1 && absl::ascii_isalpha(label[label.size() - 2]);
  return is_stray ? label.substr(0, label.size() - 1) : label;
}

// A spreadsheet may also write empty rows, and an empty last column.
std::vector<absl::string_view> WithoutEmptyCells(const Labels& lines) {
  std::vector<absl::string_view> rows(lines.begin(), lines.end());
  std::erase_if(rows,
                [](absl::string_view row) { return row.find_first_not_of(",;") == row.npos; });
  if (std::ranges::all_of(
          rows, [](absl::string_view row) { return row.back() == ',' || row.back() == ';'; })) {
    for (absl::string_view& row : rows) row.remove_suffix(1);
  }
  return rows;
}

// Nothing unless every line has a number in front, so that "1 euro" stays a label.
std::optional<Labels> ByNumber(const Labels& lines) {
  Labels labels;
  for (const absl::string_view line : WithoutEmptyCells(lines)) {
    const size_t end = line.find_first_of(",;:\t ");
    const absl::string_view digits = WithoutQuotes(line.substr(0, end));
    size_t number = 0;
    if (end == line.npos || !std::ranges::all_of(digits, absl::ascii_isdigit) ||
        !absl::SimpleAtoi(digits, &number) || number < labels.size() || number >= kMostClasses ||
        (labels.empty() && line[end] == ' ' && number != 0))
      return std::nullopt;
    labels.resize(number);
    labels.emplace_back(WithoutQuotes(absl::StripAsciiWhitespace(line.substr(end + 1))));
  }
  return labels.empty() ? std::nullopt : std::optional(labels);
}

bool IsAtMostOneCharacter(const std::string& label) {
  return std::ranges::count_if(label, [](char byte) { return (byte & 0xc0) != 0x80; }) <= 1;
}

}  // namespace

absl::StatusOr<Labels> ParseLabels(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::string normalized, NormalizeText(text));
  if (!google::protobuf::internal::IsStructurallyValidUTF8(normalized))
    return InvalidArgument("the labels are not UTF-8; save the file as UTF-8");
  const absl::string_view joined = absl::StripSuffix(normalized, "\n");
  if (std::cmp_greater_equal(std::ranges::count(joined, '\n'), kMostClasses))
    return InvalidArgument("there are more than ", kMostClasses, " labels");
  const std::vector<absl::string_view> lines = absl::StrSplit(joined, '\n');
  Labels labels;
  labels.reserve(lines.size());
  for (const absl::string_view line : lines) {
    if (labels.emplace_back(absl::StripAsciiWhitespace(line)).size() > kLongestLabel) {
      return InvalidArgument("line ", labels.size(), " has ", labels.back().size(),
                             " bytes, and a label may have ", kLongestLabel,
                             "; write one label a line");
    }
  }
  if (std::ranges::all_of(labels, IsAtMostOneCharacter)) {
    const auto space = std::ranges::find_if(lines, [](absl::string_view line) {
      return absl::StartsWith(line, " ") && absl::StripAsciiWhitespace(line).empty();
    });
    if (space != lines.end()) labels[space - lines.begin()] = " ";
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return ByNumber(labels).value_or(labels);
}

bool IsName(absl::string_view label) { return !label.empty() && label != "???"; }

bool IsBackground(absl::string_view label) {
  return !IsName(label) || absl::StrContains(absl::AsciiStrToLower(label), "background");
}

absl::StatusOr<Labels> ReadLabels(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  return Annotate(ParseLabels(text), Quoted(file.string()));
}

}  // namespace inferry
