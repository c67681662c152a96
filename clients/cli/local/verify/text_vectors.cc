#include "clients/cli/local/verify/text_vectors.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/text_file.h"

namespace inferry {
namespace {

constexpr char kSeparators[] = " \t\v\f;[]{}()\"',";

struct Line {
  int64_t number;
  int64_t size;
};

absl::string_view WithoutComment(absl::string_view line) {
  const size_t start = std::min({line.find('#'), line.find("//"), line.size()});
  // A spreadsheet error such as #N/A is a missing number, not a comment.
  for (const char* error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}) {
    if (absl::StartsWith(line.substr(start), error)) return line;
  }
  return line.substr(0, start);
}

// Splitting "0,5 0,25" at the commas would double the count, and could pass for twice the items.
bool HasDecimalCommas(absl::string_view line) {
  if (absl::StrContains(line, '.')) return false;
  int pairs = 0;
  for (const absl::string_view word : absl::StrSplit(line, absl::ByAnyChar(" \t;\""))) {
    const size_t comma = word.find(',');
    if (comma == 0 || comma >= word.size() - 1 || comma != word.rfind(',') ||
        word.find_first_of("[{()}]") != absl::string_view::npos)
      continue;
    const absl::string_view fraction = word.substr(comma + 1);
    if (fraction.size() > 1 && fraction[0] == '0' && absl::ascii_isdigit(fraction[1])) return true;
    if (absl::ascii_isdigit(fraction[0])) ++pairs;
  }
  return pairs > 1;
}

// A spreadsheet's empty cell would shift every later number.
bool HasEmptyField(absl::string_view line) {
  const std::string tight = absl::StrReplaceAll(line, {{" ", ""}, {"\t", ""}});
  const size_t last = tight.find_last_not_of(",;");
  return last != std::string::npos && std::min(tight.find(",,"), tight.find(";;")) < last;
}

absl::Status ParseLine(absl::string_view line, std::vector<double>& numbers) {
  if (HasDecimalCommas(line))
    return InvalidArgument("the numbers seem to have decimal commas; write 0.5, not 0,5");
  if (HasEmptyField(line)) return InvalidArgument("a field is empty");
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(kSeparators), absl::SkipEmpty())) {
    double& number = numbers.emplace_back();
    if (absl::SimpleAtod(word, &number)) continue;
    // C's suffix for a float.
    if (absl::EndsWith(word, "f") && absl::SimpleAtod(word.substr(0, word.size() - 1), &number))
      continue;
    return InvalidArgument(Quoted(word), " is not a number");
  }
  return absl::OkStatus();
}

absl::Status CheckCounts(const std::vector<Line>& lines, int64_t total, int64_t item_size) {
  if (total == 0) return InvalidArgument("the file has no numbers");
  const auto odd =
      std::ranges::find_if(lines, [&](const Line& line) { return line.size != item_size; });
  const bool is_whole = total % item_size == 0;
  const bool has_item_lines = is_whole ? std::ssize(lines) == total / item_size
                                       : std::ranges::count(lines, item_size, &Line::size) > 0;
  if (has_item_lines && odd != lines.end()) {
    return InvalidArgument("line ", odd->number, " has ", odd->size, " numbers, and an item has ",
                           item_size);
  }
  if (is_whole) return absl::OkStatus();
  return InvalidArgument("the file has ", total, " numbers, which is no multiple of an item's ",
                         item_size);
}

}  // namespace

absl::StatusOr<std::vector<double>> ParseTextVectors(absl::string_view file, int64_t item_size) {
  if (item_size < 1) return InvalidArgument("the tensor is empty, so text cannot give its items");
  ASSIGN_OR_RETURN(std::string text, NormalizeText(file));
  // Undo the spaces and minus signs of web pages and word processors, and DOS's end-of-file mark.
  absl::StrReplaceAll({{"\u00a0", " "}, {"\ufeff", " "}, {"\u2212", "-"}, {"\x1a", " "}}, &text);
  std::vector<double> numbers;
  std::vector<Line> lines;
  int64_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const int64_t before = std::ssize(numbers);
    RETURN_IF_ERROR(
        Annotate(ParseLine(WithoutComment(line), numbers), absl::StrCat("line ", number)));
    if (std::ssize(numbers) > before) lines.push_back({number, std::ssize(numbers) - before});
  }
  RETURN_IF_ERROR(CheckCounts(lines, std::ssize(numbers), item_size));
  return numbers;
}

}  // namespace inferry
