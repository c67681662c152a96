#include "engine/tuning/checked_session.h"

#include <filesystem>
#include <string>

#include "engine/graph/interpreter.h"
#include "engine/ops/elementwise.h"
#include "engine/tuning/profile.h"
#include "tests/engine/tuning/miscompiler.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CheckedSessions : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Session>> Load(const KernelOptions& options = {}) {
    GraphBuilder b;
    const ValueId inner = b.AddConv(b.Input({1, 5, 5, 8}), 8, {}, 1, {{-1, 2}});
    model_ = Must(PrepareModel(b.Finish({b.Add(Elementwise(kMaximum), {inner, b.Constant({8})})}),
                               {.kernels = options}));
    device_ = Must(Device::Open(TestDevice(), {folder()}));
    return CreateCheckedSession(*device_, model_);
  }

  testing::AssertionResult IsRight(Session& session) const {
    const auto inputs = NoiseFor(model_.signature, Must(SampleBatch(model_)));
    return IsClose(Must(session.Run(inputs)).outputs[0].tensor,
                   Must(Interpret(model_.graph, {inputs[0].tensor}))[0]);
  }

  const std::filesystem::path& folder() const { return folder_.path(); }
  int builds() { return device_->programs().built_from_source(); }

 private:
  TemporaryFolder folder_;
  Model model_;
  std::unique_ptr<Device> device_;
};

TEST_F(CheckedSessions, KeepTheDefaultsOfASoundDriver) {
  const auto session = Must(Load());
  EXPECT_EQ(session->DescribeKernels(), "wide kernels");
  EXPECT_THAT(session->warnings(), IsEmpty());
}

TEST_F(CheckedSessions, DropAVariantThatIsOnePercentOffAndRemember) {
  const Miscompiler driver("w3 * x.s3", "w3 * x.s3 * 1.04f", {"#define VECS 2"});
  for (const int expected_builds : {3, 0}) {
    const auto session = Must(Load({Family::kGrid}));
    EXPECT_THAT(session->warnings(),
                ElementsAre(AllOf(HasSubstr("grid conv kernel"), HasSubstr("wrongly"))));
    EXPECT_TRUE(IsRight(*session));
    EXPECT_EQ(builds(), expected_builds);
  }
}

TEST_F(CheckedSessions, GiveUpImagesThatAreReadWrongly) {
  const Miscompiler driver("read_imagef(view_image, kExactly, spot)",
                           "read_imagef(view_image, kExactly, spot).yxzw");
  const auto session = Must(Load({.storage = StorageKind::kImage}));
  EXPECT_THAT(session->DescribeKernels(), HasSubstr("buffers"));
  EXPECT_THAT(session->warnings(), Contains(HasSubstr("buffers in place of images")));
  EXPECT_TRUE(IsRight(*session));
}

TEST_F(CheckedSessions, LeaveWideKernelsThatDoNotBuildUnlessAskedForThem) {
  const Miscompiler driver("RunChunk(", "RunChunk((");
  EXPECT_THAT(std::string(Load({Family::kWide}).status().message()),
              HasSubstr("could not build the wide"));
  const auto session = Must(Load());
  EXPECT_THAT(session->DescribeKernels(), HasSubstr("grid"));
  EXPECT_TRUE(IsRight(*session));
}

TEST_F(CheckedSessions, ReturnToWideKernelsWhenTheyBuildAgain) {
  {
    const Miscompiler driver("RunChunk(", "RunChunk((");
    EXPECT_THAT(Must(Load())->DescribeKernels(), HasSubstr("grid"));
  }
  EXPECT_EQ(Must(Load())->DescribeKernels(), "wide kernels");
}

TEST_F(CheckedSessions, RememberAGridBuildThatFailsOnlyIfItFailsAgain) {
  for (const int failures : {1, 2}) {
    Miscompiler driver("kernel void", "kernel voyd", {"#define VECS 2"});
    driver.StopAfter(failures);
    std::filesystem::remove_all(folder());
    EXPECT_THAT(Must(Load({Family::kGrid}))->warnings(), ElementsAre(HasSubstr("could not build")));
    EXPECT_EQ(Must(Load({Family::kGrid}))->warnings().empty(), failures == 1);
  }
}

TEST_F(CheckedSessions, NoticeOneWrongElementOfTwoHundred) {
  const Miscompiler driver("WriteNumbers(result,",
                           "WriteNumbers(result + (Vec)(UNIT == 7, 0, 0, 0),");
  EXPECT_THAT(std::string(Load({Family::kGrid}).status().message()), HasSubstr("computes Maximum"));
}

TEST_F(CheckedSessions, AreRefusedWhenNoVariantIsRight) {
  const Miscompiler driver("FUNCTION b > a ? b : a", "FUNCTION b");
  EXPECT_THAT(std::string(Load().status().message()),
              AllOf(HasSubstr("no kernel works"), HasSubstr("computes Maximum")));
}

}  // namespace
}  // namespace inferry
