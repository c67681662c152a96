#ifndef INFERRY_SERVER_CONFIG_CLIENT_LIMITS_H_
#define INFERRY_SERVER_CONFIG_CLIENT_LIMITS_H_

#include <cstddef>

#include "scheduler/api/clock.h"

namespace inferry {

// What the clients of one port may take. docs/limits.md has the refusals.
struct ClientLimits {
  size_t request_bytes;  // As sent, and once decompressed.
  size_t buffer_bytes;   // For all requests that are on their way in.
  size_t connections;
  Duration stall;    // For a handshake, a header, or any pause in a message.
  Duration message;  // For a whole message, in either direction.
  Duration idle;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_CLIENT_LIMITS_H_
