#include "scheduler/devices/discovery.h"

#include <vector>

#include "tests/support/status.h"

namespace inferry {
namespace {

using testing::ElementsAre;
using testing::Field;

std::vector<DeviceSpec> CpuAndGpu() {
  return {{.number = 0, .label = "cpu0", .info = {.name = "pthread-cortex-a76", .is_cpu = true}},
          {.number = 1, .label = "gpu1", .info = {.name = "Mali-G610"}}};
}

auto Labelled(const char* label) { return Field(&DeviceSpec::label, label); }

TEST(SelectDevices, TakesNumbersAndPartsOfNames) {
  EXPECT_THAT(Must(SelectDevices(CpuAndGpu(), {})),
              ElementsAre(Labelled("cpu0"), Labelled("gpu1")));
  EXPECT_THAT(Must(SelectDevices(CpuAndGpu(), {"0"})), ElementsAre(Labelled("cpu0")));
  EXPECT_THAT(Must(SelectDevices(CpuAndGpu(), {"mali", "1"})), ElementsAre(Labelled("gpu1")));
  EXPECT_TRUE(FailsWith(SelectDevices(CpuAndGpu(), {"0", "7"}), absl::StatusCode::kNotFound,
                        "1 (gpu1) \"Mali-G610\""));
}

TEST(SelectDevices, TakesKinds) {
  EXPECT_THAT(Must(SelectDevices(CpuAndGpu(), {"gpu"})), ElementsAre(Labelled("gpu1")));
  EXPECT_THAT(Must(SelectDevices(CpuAndGpu(), {"cpu"})), ElementsAre(Labelled("cpu0")));
}

TEST(ChooseDevices, AddsTheRequiredOnesAndFailsWithoutThem) {
  const auto both = ElementsAre(Labelled("cpu0"), Labelled("gpu1"));
  EXPECT_THAT(Must(ChooseDevices(CpuAndGpu(), {}, {"mali"})), both);
  EXPECT_THAT(Must(ChooseDevices(CpuAndGpu(), {"cpu"}, {"mali"})), both);
  EXPECT_TRUE(FailsWith(ChooseDevices({CpuAndGpu()[0]}, {}, {"gpu"}), absl::StatusCode::kNotFound,
                        "required_devices: no device matches \"gpu\""));
}

TEST(ChooseDevices, UsesAVideoCoreOnlyWhenItIsNamed) {
  for (const char* name : {"V3D 7.1.7.0", "VideoCore IV GPU"}) {
    std::vector<DeviceSpec> pi = CpuAndGpu();
    pi[1].info.name = name;
    EXPECT_THAT(Must(ChooseDevices(pi, {}, {})), ElementsAre(Labelled("cpu0")));
    EXPECT_THAT(Must(ChooseDevices(pi, {"gpu"}, {})), ElementsAre(Labelled("gpu1")));
    EXPECT_EQ(Must(ChooseDevices(pi, {}, {"gpu"})).size(), 2);
    EXPECT_TRUE(FailsWith(ChooseDevices({pi[1]}, {}, {}), absl::StatusCode::kFailedPrecondition,
                          "pocl-opencl-icd"));
  }
}

TEST(SplitCpus, GivesEachPartCoresOfItsOwn) {
  const std::vector<DeviceSpec> parts = Must(SplitCpus(CpuAndGpu(), 2, {2, 3, 5, 6, 7}));
  ASSERT_THAT(parts, ElementsAre(Labelled("cpu0.0"), Labelled("cpu0.1"), Labelled("gpu1")));
  EXPECT_THAT(parts[0].cores, ElementsAre(2, 3));
  EXPECT_THAT(parts[1].cores, ElementsAre(5, 6, 7));
}

TEST(SplitCpus, LeavesARasteriserWhole) {
  std::vector<DeviceSpec> devices = CpuAndGpu();
  devices[1].info = {.name = "llvmpipe", .is_cpu = true, .is_software_rasteriser = true};
  EXPECT_THAT(Must(SplitCpus(devices, 2, {0, 1})),
              ElementsAre(Labelled("cpu0.0"), Labelled("cpu0.1"), Labelled("gpu1")));
  EXPECT_TRUE(IsInvalid(SplitCpus({devices[1]}, 2, {0, 1}), "rasteriser is not split"));
}

TEST(SplitCpus, SharesALoneCoreButRefusesMore) {
  EXPECT_THAT(Must(SplitCpus(CpuAndGpu(), 2, {4}))[1].cores, ElementsAre(4));
  EXPECT_TRUE(IsInvalid(SplitCpus(CpuAndGpu(), 3, {0, 1}), "2 cores"));
  EXPECT_TRUE(IsInvalid(SplitCpus({CpuAndGpu()[1]}, 2, {0, 1}), "none of the devices is a CPU"));
}

}  // namespace
}  // namespace inferry
