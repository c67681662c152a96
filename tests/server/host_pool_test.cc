#include "server/servable/host_pool.h"

#include <future>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

// Its one thread is held by a first job until Release.
class HostPoolTest : public testing::Test {
 protected:
  HostPoolTest() {
    EXPECT_TRUE(pool_
                    .Admit({"m",
                            [&] {
                              started_.set_value();
                              released_.get_future().wait();
                            }})
                    .ok());
    started_.get_future().wait();
  }

  absl::Status Admit(char name, int64_t bytes = 0) {
    return pool_.Admit({"m", [this, name] { order_ += name; }, bytes});
  }

  const std::string& Release() {
    released_.set_value();
    pool_.CloseAndWait(kNever);
    return order_;
  }

  std::promise<void> started_;
  std::promise<void> released_;
  std::string order_;
  HostPool pool_{1, 100};
};

TEST_F(HostPoolTest, RefusesPastItsCountAndRunsAllThatItTook) {
  for (size_t i = 0; i < HostPool::kMostWaiting; ++i) EXPECT_TRUE(Admit('a').ok());
  const absl::Status status = Admit('b');
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("photo_threads"));
  EXPECT_EQ(Release(), std::string(HostPool::kMostWaiting, 'a'));
}

TEST_F(HostPoolTest, RefusesPastItsBytes) {
  EXPECT_TRUE(Admit('a', 60).ok());
  EXPECT_TRUE(absl::IsUnavailable(Admit('b', 41)));
  EXPECT_TRUE(Admit('c', 40).ok());
  EXPECT_EQ(Release(), "ac");
}

TEST_F(HostPoolTest, TakesALonePhotoOfAnySize) {
  EXPECT_TRUE(Admit('a', 1000).ok());
  EXPECT_EQ(Release(), "a");
}

TEST_F(HostPoolTest, AnswersGoFirstAndAreTakenAfterItCloses) {
  EXPECT_TRUE(Admit('a').ok());
  pool_.CloseAndWait(Clock::now());
  EXPECT_TRUE(pool_.is_overdue());
  EXPECT_TRUE(absl::IsUnavailable(Admit('b')));
  pool_.Continue({"m", [&] { order_ += 'c'; }});
  EXPECT_EQ(Release(), "ca");
}

}  // namespace
}  // namespace inferry
