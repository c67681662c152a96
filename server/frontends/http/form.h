#ifndef INFERRY_SERVER_FRONTENDS_HTTP_FORM_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_FORM_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// A form's parts by name. They point into the body. Of duplicate names, the first wins.
using Form = std::map<std::string, absl::string_view>;

bool IsForm(absl::string_view content_type);
// Reads multipart/form-data.
absl::StatusOr<Form> ReadForm(absl::string_view content_type, absl::string_view body);

// Leaves a percent sign unchanged if it starts no valid escape.
std::string PercentDecoded(absl::string_view text);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_FORM_H_
