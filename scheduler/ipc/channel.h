#ifndef INFERRY_SCHEDULER_IPC_CHANNEL_H_
#define INFERRY_SCHEDULER_IPC_CHANNEL_H_

#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/base/file.h"
#include "google/protobuf/message_lite.h"

namespace inferry {

// The descriptor on which a worker finds its end of the channel.
inline constexpr int kWorkerChannelFd = 3;

// One end of a socket that carries whole messages, each with up to kMaxFds descriptors.
class Channel {
 public:
  static constexpr size_t kMaxMessageBytes = size_t{128} << 10;
  static constexpr size_t kMaxFds = 4;

  static absl::StatusOr<std::pair<Channel, Channel>> CreatePair();

  explicit Channel(UniqueFd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Never blocks, since each side has only a few messages in flight. A closed peer is not an error
  // here: Receive reports it, after any earlier messages.
  absl::Status Send(const google::protobuf::MessageLite& message,
                    absl::Span<const int> fds = {}) const;

  // Blocks until a message arrives. UNAVAILABLE means that the peer has closed.
  absl::StatusOr<std::vector<UniqueFd>> Receive(google::protobuf::MessageLite& message);

 private:
  UniqueFd socket_;
  std::vector<char> buffer_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_CHANNEL_H_
