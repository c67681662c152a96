#ifndef INFERRY_ENGINE_BASE_TEXT_H_
#define INFERRY_ENGINE_BASE_TEXT_H_

#include <string>

#include "absl/strings/string_view.h"

namespace inferry {

// Replaces control characters and bytes that are not UTF-8 by "\xNN". The result is safe in a log
// line, a terminal, a protobuf string and JSON.
std::string Printable(absl::string_view text);

// Printable, in double quotes, and cut short if it is too long for a message.
std::string Quoted(absl::string_view text);

// Joins the quoted `name` members of a range, for "what would work" hints. Long lists are cut, as
// gRPC clients refuse a status of more than 8 KiB.
template <typename Range>
std::string QuotedNames(const Range& range) {
  std::string list;
  for (const auto& item : range) {
    if (list.size() > 1000) return list + ", ...";
    list.append(list.empty() ? "" : ", ").append(Quoted(item.name));
  }
  return list;
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_TEXT_H_
