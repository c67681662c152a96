#include "server/config/token_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/text_file.h"

namespace inferry {
namespace {

absl::string_view WithoutComment(absl::string_view line) {
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '#' && (i == 0 || absl::ascii_isspace(line[i - 1]))) line = line.substr(0, i);
  }
  return absl::StripAsciiWhitespace(line);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadTokenFile(const std::string& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  std::vector<std::string> tokens;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const absl::string_view token = WithoutComment(line);
    if (!std::ranges::all_of(token, [](char letter) {
          return absl::ascii_isgraph(letter) && letter != '"' && letter != '\'';
        }))
      return InvalidArgument(Printable(file), ":", number,
                             ": a line holds one token, in ASCII and with no spaces or quotes");
    if (!token.empty()) tokens.emplace_back(token);
  }
  return tokens;
}

}  // namespace inferry
