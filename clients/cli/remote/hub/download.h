#ifndef INFERRY_CLIENTS_CLI_REMOTE_HUB_DOWNLOAD_H_
#define INFERRY_CLIENTS_CLI_REMOTE_HUB_DOWNLOAD_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace inferry {

// Gets a URL of the hub, with the token in HF_TOKEN if that is set, and passes the body on in
// pieces. Returns the URL of the next page of a listing, if there is one.
absl::StatusOr<std::string> Download(const std::string& url,
                                     absl::FunctionRef<absl::Status(absl::string_view)> sink);

// Percent-encodes a path, keeping its slashes if `is_path`.
std::string EscapedForUrl(absl::string_view text, bool is_path);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_HUB_DOWNLOAD_H_
