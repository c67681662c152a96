#include "scheduler/ipc/command_reader.h"

#include <future>
#include <optional>
#include <utility>

#include "tests/support/status.h"

namespace inferry {
namespace {

void Send(const Channel& channel, int id) {
  worker::Command command;
  command.set_id(id);
  ASSERT_TRUE(channel.Send(command).ok());
}

TEST(CommandReader, PreparesTheNextCommandWhileTheWorkerIsBusy) {
  auto ends = Must(Channel::CreatePair());
  std::optional<Channel> daemon = std::move(ends.first);
  std::promise<void> prepared;
  CommandReader reader(ends.second);
  Send(*daemon, 1);
  EXPECT_EQ(Must(reader.Next()).command.id(), 1);

  reader.ReadAhead([&](const worker::Command& command) {
    if (command.id() == 2) prepared.set_value();
  });
  Send(*daemon, 2);
  prepared.get_future().wait();
  Send(*daemon, 3);
  daemon.reset();
  for (const int id : {2, 3}) EXPECT_EQ(Must(reader.Next()).command.id(), id);
  EXPECT_TRUE(FailsWith(reader.Next(), absl::StatusCode::kUnavailable, "has gone"));
}

TEST(CommandReader, EndsWhileTheChannelIsOpen) {
  auto ends = Must(Channel::CreatePair());
  CommandReader reader(ends.second);
  reader.ReadAhead([](const worker::Command& /*command*/) {});
}

}  // namespace
}  // namespace inferry
