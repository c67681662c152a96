#include "scheduler/device_account.h"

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
  account.NoteUpload(milliseconds(25));
  EXPECT_EQ(account.NextBatchTime(start), start + milliseconds(5));
  EXPECT_EQ(account.NextBatchTime(start + milliseconds(51)), kNever);
}

}  // namespace
}  // namespace inferry
