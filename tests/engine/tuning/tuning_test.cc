#include <filesystem>
#include <fstream>

#include "engine/session/session.h"
#include "engine/tuning/checked_session.h"
#include "engine/tuning/tuner.h"
#include "engine/tuning/tuning_cache.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

Model SmallModel(int64_t channels) {
  GraphBuilder b;
  return Must(PrepareModel(b.Finish({b.AddConv(b.Input({1, 6, 6, 20}), channels)})));
}

class Tunings : public testing::Test {
 protected:
  std::unique_ptr<Device> Open(int cores) {
    FoundDevice found = TestDevice();
    found.info.compute_units = cores;
    return Must(Device::Open(found, {folder()}));
  }

  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
};

TEST_F(Tunings, HoldForOneGraphAndNumberOfCores) {
  const Tuning tuning = {{1}, 50};
  ASSERT_TRUE(SaveTuning(*Open(1), SmallModel(70), tuning).ok());
  EXPECT_EQ(LoadTuning(*Open(1), SmallModel(70)), tuning);
  EXPECT_EQ(LoadTuning(*Open(2), SmallModel(70)), Tuning());
  EXPECT_EQ(LoadTuning(*Open(1), SmallModel(71)), Tuning());

  for (const auto& file : std::filesystem::directory_iterator(ProgramDirectory(folder())))
    std::ofstream(file.path(), std::ios::app) << " 2";
  EXPECT_EQ(LoadTuning(*Open(1), SmallModel(70)), Tuning());
}

TEST_F(Tunings, AreTakenByTheNextSession) {
  const auto device = Open(1);
  Must(Session::Create(*device, SmallModel(70), {{1}}));
  ASSERT_TRUE(SaveTuning(*device, SmallModel(70), {{1}}).ok());
  Must(CreateCheckedSession(*device, SmallModel(70)));
  EXPECT_EQ(device->programs().built_from_source(), 1);
  // The defaults, which a choice out of range gives too, are another program.
  Must(Session::Create(*device, SmallModel(70), {}));
  Must(Session::Create(*device, SmallModel(70), {{-5, 99}}));
  EXPECT_EQ(device->programs().built_from_source(), 2);
}

TEST_F(Tunings, ChooseTheFamilyTheStorageAndTheWorkGroupSize) {
  const auto device = Open(1);
  const Tuning tuning = {
      .family = Family::kGrid, .storage = StorageKind::kImage, .work_group_size = 16};
  ASSERT_TRUE(SaveTuning(*device, SmallModel(4), tuning).ok());
  EXPECT_EQ(Must(CreateCheckedSession(*device, SmallModel(4)))->DescribeKernels(),
            "grid kernels, fp32, images, work-groups of 16");

  // Other options have a tuning of their own, which leaves what they fix.
  Model model = SmallModel(4);
  model.kernels = {.storage = StorageKind::kBuffer, .work_group_size = 8};
  ASSERT_TRUE(
      SaveTuning(*device, model, Must(Tune(*device, model, Must(SampleBatch(model)), 2)).tuning)
          .ok());
  EXPECT_EQ(Must(CreateCheckedSession(*device, model))->DescribeKernels(),
            "grid kernels, fp32, buffers, work-groups of 8");
}

TEST_F(Tunings, ComeFromTryingEveryWay) {
  const auto device = Open(1);
  const Model model = SmallModel(70);
  const TuningResult result = Must(Tune(*device, model, Must(SampleBatch(model)), 2));
  EXPECT_EQ(device->programs().built_from_source(),
            Must(CreateCheckedSession(*device, model))->candidates()[0]);
  EXPECT_EQ(result.time_ratio < 1, result.tuning != Tuning());
}

}  // namespace
}  // namespace inferry
