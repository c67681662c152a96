#include "server/frontends/http/form.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status_macros.h"

namespace inferry {
namespace {

constexpr int kMostParts = 64;
constexpr size_t kLongestPartHeader = 16384;

// Returns a parameter of a header such as `form-data; filename="a;b.jpg"; name=image`.
std::optional<absl::string_view> Parameter(absl::string_view header, absl::string_view key) {
  bool is_quoted = false;
  for (size_t i = 0; i < header.size(); ++i) {
    if (header[i] == '"') is_quoted = !is_quoted;
    if (header[i] != ';' || is_quoted) continue;
    absl::string_view rest = absl::StripLeadingAsciiWhitespace(header.substr(i + 1));
    if (!absl::StartsWithIgnoreCase(rest, key) || rest.substr(key.size(), 1) != "=") continue;
    rest.remove_prefix(key.size() + 1);
    if (absl::ConsumePrefix(&rest, "\"")) return rest.substr(0, rest.find('"'));
    return absl::StripAsciiWhitespace(rest.substr(0, rest.find(';')));
  }
  return std::nullopt;
}

// Returns the offset of `mark`, or the size of `text` if it is absent. Linear for any input.
size_t Find(absl::string_view text, absl::string_view mark) {
  const void* found = memmem(text.data(), text.size(), mark.data(), mark.size());
  return found == nullptr ? text.size() : static_cast<const char*>(found) - text.data();
}

}  // namespace

std::string PercentDecoded(absl::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    int byte = 0;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           absl::ascii_isxdigit(text[i + 1]) && absl::ascii_isxdigit(text[i + 2]) &&
                           absl::SimpleHexAtoi(text.substr(i + 1, 2), &byte);
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    i += is_escape ? 2 : 0;
  }
  return decoded;
}

bool IsForm(absl::string_view content_type) {
  return absl::StartsWithIgnoreCase(content_type, "multipart/");
}

absl::StatusOr<Form> ReadForm(absl::string_view content_type, absl::string_view body) {
  const absl::string_view boundary = Parameter(content_type, "boundary").value_or("");
  if (boundary.empty())
    return InvalidArgument(
        "the form's Content-Type has no boundary; let the client set that header");
  const std::string delimiter = absl::StrCat("\r\n--", boundary);
  const size_t first = Find(body, absl::string_view(delimiter).substr(2));
  if (first == body.size()) return InvalidArgument("the form does not have its boundary");
  body.remove_prefix(first + delimiter.size() - 2);
  Form form;
  for (int parts = 0; !absl::StartsWith(body, "--"); ++parts) {
    if (parts == kMostParts)
      return InvalidArgument("the form has more than ", kMostParts, " parts");
    const absl::string_view part = body.substr(0, Find(body, delimiter));
    if (part.size() == body.size()) return InvalidArgument("the form is cut short");
    body.remove_prefix(part.size() + delimiter.size());
    const size_t header = Find(part, "\r\n\r\n");
    if (header > kLongestPartHeader)
      return InvalidArgument("a part of the form has a header of over ", kLongestPartHeader,
                             " bytes");
    for (const absl::string_view line : absl::StrSplit(part.substr(0, header), "\r\n")) {
      if (absl::StartsWithIgnoreCase(line, "content-disposition:"))
        form.emplace(Parameter(line, "name").value_or(""), absl::ClippedSubstr(part, header + 4));
    }
  }
  return form;
}

}  // namespace inferry
