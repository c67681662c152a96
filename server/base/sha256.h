#ifndef INFERRY_SERVER_BASE_SHA256_H_
#define INFERRY_SERVER_BASE_SHA256_H_

#include <string>

#include "absl/strings/escaping.h"
#include "openssl/sha.h"

namespace inferry {

// In lower-case hexadecimal.
inline std::string Sha256(absl::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof(digest)});
}

}  // namespace inferry

#endif  // INFERRY_SERVER_BASE_SHA256_H_
