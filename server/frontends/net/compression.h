#ifndef INFERRY_SERVER_FRONTENDS_NET_COMPRESSION_H_
#define INFERRY_SERVER_FRONTENDS_NET_COMPRESSION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// Accepts gzip or zlib. Stops with RESOURCE_EXHAUSTED as soon as the output exceeds `limit`.
absl::StatusOr<std::string> Decompress(absl::string_view data, size_t limit);

// An upper bound on what Decompress returns for `bytes` of data.
inline size_t MostDecompressed(size_t bytes, size_t limit) {
  constexpr size_t kBestRatio = 1032;  // Of deflate.
  return bytes < limit / kBestRatio ? bytes * kBestRatio : limit;
}

enum class Encoding { kGzip, kDeflate };
absl::StatusOr<std::string> Compress(const std::vector<std::string>& parts, Encoding encoding);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_NET_COMPRESSION_H_
