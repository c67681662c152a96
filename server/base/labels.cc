#include "server/base/labels.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/text_file.h"

namespace inferry {
namespace {

using Labels = std::vector<std::string>;

constexpr size_t kMostClasses = size_t{1} << 20;
constexpr size_t kLongestLabel = 4096;  // A classification may repeat it 65,536 times.

// Spreadsheets quote labels with commas, and some published files have a stray closing quote.
absl::string_view WithoutQuotes(absl::string_view label) {
  if (absl::EndsWith(label, "\"") && label.size() > 1 && label[0] == '"')
    return label.substr(1, label.size() - 2);
  const bool is_stray = absl::EndsWith(label, "\"") && std::ranges::count(label, '"') == 1 &&
                        label.size() > 1 && absl::ascii_isalpha(label[label.size() - 2]);
  return is_stray ? label.substr(0, label.size() - 1) : label;
}

// A non-empty line, and its fields in case the file is numbered.
struct Row {
  size_t line;
  absl::string_view text;
  std::optional<size_t> number;
  char separator = 0;
  absl::string_view name;
};

void ReadNumber(Row& row) {
  const size_t end = row.text.find_first_of(",;:\t ");
  if (end == row.text.npos) return;
  // Data frames save integers as "1.0".
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(WithoutQuotes(row.text.substr(0, end)), absl::MaxSplits('.', 1));
  size_t number = 0;
  if (!std::ranges::all_of(parts.first, absl::ascii_isdigit) ||
      parts.second.find_first_not_of('0') != parts.second.npos ||
      !absl::SimpleAtoi(parts.first, &number) || number >= kMostClasses)
    return;
  row.number = number;
  row.separator = row.text[end];
  row.name = WithoutQuotes(absl::StripAsciiWhitespace(row.text.substr(end + 1)));
}

// A spreadsheet may also write empty rows, and an empty last column.
std::vector<Row> RowsOf(const Labels& lines) {
  std::vector<Row> rows;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].find_first_not_of(",;") != std::string::npos) rows.push_back({i + 1, lines[i]});
  }
  const bool has_empty_column = std::ranges::all_of(
      rows, [](const Row& row) { return row.text.back() == ',' || row.text.back() == ';'; });
  for (Row& row : rows) {
    if (has_empty_column) row.text.remove_suffix(1);
    ReadNumber(row);
  }
  return rows;
}

bool IsPlaceholder(absl::string_view name) {
  return !IsName(name) || absl::EqualsIgnoreCase(name, "unknown") ||
         absl::EqualsIgnoreCase(name, "n/a");
}

// Whether the leading numbers are class numbers, not parts of labels such as "2 cars", "1,000 yen"
// and "16:9". If that is ambiguous, they must start at 0 and look like a list of classes.
bool IsNumbered(const std::vector<Row>& rows) {
  std::set<size_t> numbers;
  std::map<absl::string_view, size_t> names;
  size_t numbered = 0;
  size_t commonest = 0;
  bool could_be_text = true;
  bool names_have_digits = false;
  for (const Row& row : rows) {
    if (!row.number) continue;
    ++numbered;
    numbers.insert(*row.number);
    if (!IsPlaceholder(row.name))
      commonest = std::max(commonest, ++names[absl::StripSuffix(row.name, "s")]);
    names_have_digits |= std::ranges::any_of(row.name, absl::ascii_isdigit);
    const absl::string_view rest = row.text.substr(row.text.find(row.separator) + 1);
    could_be_text &= row.separator == ' ' || (absl::StrContains(",:", row.separator) &&
                                              !rest.empty() && absl::ascii_isdigit(rest[0]));
  }
  if (2 * numbered <= rows.size()) return false;
  if (!could_be_text) return true;
  const bool names_repeat = commonest > 1 && 2 * commonest > numbered;
  const bool numbers_repeat = 4 * numbers.size() <= 3 * numbered;
  const bool are_ranges = names_have_digits && 2 * numbers.size() <= *numbers.rbegin();
  return *numbers.begin() == 0 && !names_repeat && !numbers_repeat && !are_ranges;
}

// Whether the first row is a header such as "id,name". `rows` has at least two.
bool StartsWithHeading(absl::Span<const Row> rows) {
  const size_t end = rows[0].text.find(rows[1].separator);
  if (rows[0].number || rows[1].separator == ' ' || end == rows[0].text.npos) return false;
  // If no row has class 0, the first row may be that class's line, mistyped.
  const std::string column = absl::AsciiStrToLower(rows[0].text.substr(0, end));
  return std::ranges::count(rows, 0U, &Row::number) > 0 ||
         std::ranges::any_of(std::array{"id", "index", "class", "label", "number"},
                             [&](const char* word) { return absl::StrContains(column, word); });
}

absl::StatusOr<Labels> ByNumber(absl::Span<const Row> rows) {
  if (rows.size() > 1 && StartsWithHeading(rows)) rows.remove_prefix(1);
  Labels labels;
  std::map<size_t, size_t> lines;  // By class.
  for (const Row& row : rows) {
    if (!row.number)
      return InvalidArgument("line ", row.line, " is ", Quoted(row.text),
                             ", and the other lines have a class number and a label; mend it");
    if (const auto [earlier, is_new] = lines.emplace(*row.number, row.line); !is_new)
      return InvalidArgument("lines ", earlier->second, " and ", row.line,
                             " both have the class number ", *row.number, "; mend one");
    labels.resize(std::max(labels.size(), *row.number + 1));
    labels[*row.number] = std::string(row.name);
  }
  return labels;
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
  const std::vector<Row> rows = RowsOf(labels);
  return IsNumbered(rows) ? ByNumber(rows) : labels;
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
