#include "scheduler/policy/device_account.h"

#include <chrono>

#include "gtest/gtest.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;

TEST(DeviceAccount, ADeviceThatUploadsAheadGetsItsNextBatchInTimeForThat) {
  const TimePoint start = TimePoint() + std::chrono::hours(1);
  DeviceAccount account;
  account.AddModel(0, 100, milliseconds(40), start);
  account.Begin({0, 100, milliseconds(40), true}, start);
  EXPECT_EQ(account.NextBatchTime(start), start + milliseconds(30));
  account.NoteUpload(milliseconds(15));
  EXPECT_EQ(account.NextBatchTime(start), start + milliseconds(15));
  // No more than half a batch earlier, or batches would be tied to a device long before their turn.
  account.NoteUpload(milliseconds(25));
  EXPECT_EQ(account.NextBatchTime(start), start + milliseconds(10));
  EXPECT_EQ(account.NextBatchTime(start + milliseconds(51)), kNever);
}

}  // namespace
}  // namespace inferry
