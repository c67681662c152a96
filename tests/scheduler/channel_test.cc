#include "scheduler/ipc/channel.h"

#include <optional>
#include <utility>

#include "protos/worker.pb.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

// Otherwise a worker's death would be blamed on a batch that it had finished.
TEST(Channel, WhatWasSentArrivesBeforeTheEndHoweverTheEndIsMet) {
  for (const int unread : {0, 1}) {
    for (const int sent_too_late : {0, 1, 2}) {
      auto ends = Must(Channel::CreatePair());
      Channel& daemon = ends.first;
      std::optional<Channel> peer = std::move(ends.second);
      worker::Reply message;
      message.set_id(7);
      ASSERT_TRUE(peer->Send(message).ok());
      for (int i = 0; i < unread; ++i) ASSERT_TRUE(daemon.Send(message).ok());
      peer.reset();
      for (int i = 0; i < sent_too_late; ++i) EXPECT_TRUE(daemon.Send(message).ok());

      worker::Reply received;
      EXPECT_TRUE(daemon.Receive(received).ok());
      EXPECT_EQ(received.id(), 7);
      EXPECT_TRUE(FailsWith(daemon.Receive(received), absl::StatusCode::kUnavailable, "has gone"));
    }
  }
}

}  // namespace
}  // namespace inferry
