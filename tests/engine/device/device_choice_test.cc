#include "engine/device/device_choice.h"

#include <string>
#include <vector>

#include "tests/support/status.h"

namespace inferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kPocl[] = "Portable Computing Language 3.1";

DeviceInfo Cpu(const char* driver) { return {.name = "x", .driver = driver, .is_cpu = true}; }

DeviceInfo Card(const char* driver, uint32_t vendor, const char* pci = "", const char* uuid = "") {
  return {.name = "card", .driver = driver, .vendor_id = vendor, .uuid = uuid, .pci_address = pci};
}

DeviceInfo Named(const char* name, DeviceInfo info) {
  info.name = name;
  return info;
}

DeviceInfo Rasteriser(bool is_cpu = true) {
  return {
      .name = "llvmpipe", .driver = "rusticl", .is_cpu = is_cpu, .is_software_rasteriser = true};
}

std::vector<ListedDevice> List(const std::vector<DeviceInfo>& infos) {
  std::vector<ListedDevice> devices(infos.size());
  for (int i = 0; i < std::ssize(infos); ++i) devices[i] = ListAs(i, infos[i]);
  return devices;
}

std::vector<int> Used(const std::vector<DeviceInfo>& infos,
                      const std::vector<std::string>& named = {}) {
  return Must(FindDevicesToUse(List(infos), named));
}

TEST(DeviceChoice, TheCpuIsUsedOnceAndThroughPocl) {
  const std::vector<DeviceInfo> cpus = {Cpu("Oclgrind 21"), Cpu("Intel(R) OpenCL"), Cpu(kPocl),
                                        Cpu(kPocl)};
  EXPECT_THAT(Used(cpus), ElementsAre(2));
  EXPECT_THAT(Used(cpus, {"cpu"}), ElementsAre(2));
  EXPECT_THAT(Used(cpus, {"0", "cpu1"}), ElementsAre(0, 1));
  EXPECT_THAT(Used({cpus[0], cpus[1]}), ElementsAre(1));
  EXPECT_THAT(StandingsOf(List(cpus))[0].remark, HasSubstr("same hardware as device 2"));
}

TEST(DeviceChoice, ARasteriserIsUsedOnlyByNameOrAlone) {
  for (const bool is_cpu : {true, false}) {
    const std::vector<DeviceInfo> both = {Rasteriser(is_cpu), Cpu(kPocl)};
    EXPECT_THAT(Used(both), ElementsAre(1));
    EXPECT_THAT(Used(both, {"cpu"}), ElementsAre(1));
    EXPECT_THAT(Used(both, {"0", "1"}), ElementsAre(0, 1));
    EXPECT_THAT(Used(both, {"LLVMpipe"}), ElementsAre(0));
    EXPECT_TRUE(FailsWith(FindDevicesToUse(List(both), {}, {"gpu"}), absl::StatusCode::kNotFound,
                          "no device matches \"gpu\""));
  }
  EXPECT_THAT(Used({Rasteriser(), Rasteriser(false)}), ElementsAre(0));
  EXPECT_THAT(StandingsOf(List({Rasteriser()}))[0].remark, HasSubstr("pocl-opencl-icd"));
}

TEST(DeviceChoice, DriversOfOneCardGoInOrderOfPreference) {
  std::vector<DeviceInfo> drivers = {Card("Clover", kAmd), Named("zink (x)", Card("rusticl", kAmd)),
                                     Card("rusticl", kAmd), Card("AMD Accelerated", kAmd)};
  for (; !drivers.empty(); drivers.pop_back()) {
    EXPECT_THAT(Used(drivers), ElementsAre(drivers.size() - 1));
    EXPECT_THAT(Used(drivers, {"gpu"}), ElementsAre(drivers.size() - 1));
  }
}

TEST(DeviceChoice, AddressesSettleWhichCardsAreTheSame) {
  EXPECT_THAT(
      Used({Card("rusticl", kAmd, "1"), Card("rusticl", kAmd, "2"), Card("AMD", kAmd, "2")}),
      ElementsAre(0, 2));
  EXPECT_THAT(Used({Card("rusticl", kAmd, "1", "u"), Card("AMD", kAmd, "2", "u")}),
              ElementsAre(0, 1));
  EXPECT_THAT(Used({Card("clvk", 0, "", "u"), Card("clvk", 0, "", "v"), Card("x", 0, "", "v")}),
              ElementsAre(0, 2));
}

TEST(DeviceChoice, WithoutAddressesNoSecondCardIsLost) {
  const DeviceInfo rocm = Card("AMD", kAmd);
  const DeviceInfo mesa = Card("rusticl", kAmd);
  EXPECT_THAT(Used({rocm, rocm}), ElementsAre(0, 1));
  EXPECT_THAT(Used({mesa, mesa, rocm, rocm}), ElementsAre(2, 3));
  EXPECT_THAT(Used({mesa, mesa, rocm}), ElementsAre(1, 2));
  EXPECT_THAT(Used({Card("rusticl", kIntel), rocm, Cpu(kPocl)}), ElementsAre(0, 1, 2));
  EXPECT_THAT(Used({Card("a", 0), Card("b", 0)}), ElementsAre(0, 1));

  DeviceInfo integrated = mesa;
  integrated.shares_host_memory = true;
  EXPECT_THAT(Used({integrated, mesa, rocm}), ElementsAre(0, 2));
}

TEST(DeviceChoice, BoardsGpusAreKnownByTheirNames) {
  EXPECT_THAT(Used({Named("Mali-G610 (Panfrost)", Card("rusticl", 0)),
                    Named("Mali-G610 r0p0", Card("ARM Platform", 0xa8670000))}),
              ElementsAre(1));
}

}  // namespace
}  // namespace inferry
