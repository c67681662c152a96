#include "scheduler/api/memory_ledger.h"

#include <memory>
#include <string>
#include <vector>

#include "tests/support/status.h"

namespace inferry {
namespace {

class Ledger : public testing::Test {
 protected:
  std::shared_ptr<MemoryLedger> ledger_ = std::make_shared<MemoryLedger>(8000);
};

TEST_F(Ledger, BytesReturnWithTheLastCopyOfAClaim) {
  MemoryClaim claim(ledger_, "a");
  ASSERT_TRUE(claim.Resize(300, "it").ok());
  MemoryClaim copy = claim;
  claim = {};
  EXPECT_EQ(ledger_->claimed(), 300);
  ASSERT_TRUE(copy.Resize(100, "it").ok());
  EXPECT_EQ(ledger_->claimed(), 100);
  copy = {};
  EXPECT_EQ(ledger_->claimed(), 0);
}

TEST_F(Ledger, ARefusalSaysWhetherWaitingHelps) {
  const MemoryClaim models(ledger_, MemoryClaim::kResident);
  const MemoryClaim first(ledger_, "a");
  models.Set(2000);
  ASSERT_TRUE(first.Resize(4000, "it").ok());
  EXPECT_TRUE(
      FailsWith(first.Sibling().Resize(5000, "it"), absl::StatusCode::kUnavailable, "try again"));
  EXPECT_TRUE(
      FailsWith(first.Resize(9001, "it"), absl::StatusCode::kResourceExhausted, "send less"));
  EXPECT_EQ(ledger_->claimed(), 6000);
}

TEST_F(Ledger, FloodsLeaveRoomForALightUser) {
  std::vector<MemoryClaim> floods;
  for (int i = 0; i < 5; ++i) {
    const MemoryClaim& flood = floods.emplace_back(ledger_, std::to_string(i));
    while (flood.Resize(flood.bytes() + 10, "it").ok()) {
    }
  }
  EXPECT_GT(ledger_->claimed(), 7000);
  EXPECT_TRUE(MemoryClaim(ledger_, "camera").Resize(50, "it").ok());
}

}  // namespace
}  // namespace inferry
