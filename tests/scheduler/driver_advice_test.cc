#include "scheduler/devices/driver_advice.h"

#include <filesystem>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

class UnusedGpus : public testing::Test {
 protected:
  void AddNode(const std::string& node, const std::string& driver) {
    const std::filesystem::path device = root_.path() / "sys/class/drm" / node / "device";
    std::filesystem::create_directories(device);
    std::filesystem::create_symlink("../../bus/pci/drivers/" + driver, device / "driver");
    std::filesystem::create_directories(root_.path() / "dev/dri");
    ASSERT_TRUE(WriteFile(root_.path() / "dev/dri" / node, "").ok());
  }

  std::vector<DriverAdvice> Advise(const std::vector<DeviceSpec>& devices) {
    return AdviseOnUnusedGpus(devices, root_.path());
  }

 private:
  TemporaryFolder root_;
};

TEST_F(UnusedGpus, EachIsNamedWithWhatToInstall) {
  EXPECT_TRUE(Advise({}).empty());
  AddNode("card0", "i915");
  AddNode("renderD128", "i915");
  AddNode("renderD129", "virtio_gpu");
  AddNode("renderD130", "v3d");
  const DeviceSpec cpu = {.info = {.name = "pthread-Intel(R) N100", .is_cpu = true}};
  EXPECT_THAT(
      Advise({cpu}),
      ElementsAre(
          FieldsAre(HasSubstr("/dev/dri/renderD128 (i915): install intel-opencl-icd"), false),
          FieldsAre(HasSubstr("RUSTICL_ENABLE=v3d"), true)));
}

TEST_F(UnusedGpus, OneWithADriverDoesNotHideAnother) {
  AddNode("renderD128", "i915");
  AddNode("renderD129", "nvidia");
  EXPECT_THAT(Advise({{.info = {.name = "Intel(R) UHD Graphics"}}}),
              ElementsAre(FieldsAre(HasSubstr("nvidia-opencl-icd"), false)));
}

}  // namespace
}  // namespace inferry
