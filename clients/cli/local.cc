#include "clients/cli/local.h"

#include <utility>

#include "clients/cli/tensors.h"
#include "engine/core/scratch_directory.h"
#include "engine/core/status_macros.h"
#include "engine/opencl/platform.h"
#include "scheduler/driver_advice.h"
#include "scheduler/worker_process.h"

namespace inferry {
namespace {

std::filesystem::path CacheDirectory(const LocalOptions& options) {
  return options.cache_directory.empty() ? DefaultCacheDirectory()
                                         : std::filesystem::path(options.cache_directory);
}

}  // namespace

absl::StatusOr<BatchShape> ChooseBatch(const Model& model, absl::Span<const std::string> shapes) {
  if (shapes.empty()) return Annotate(SampleBatch(model), "the model's open axes need a --shape");
  const std::vector<TensorSpec>& inputs = model.signature.inputs;
  ASSIGN_OR_RETURN(const std::vector<Shape> parsed, ParseShapes(shapes, inputs));
  std::vector<GivenTensor> given;
  for (size_t i = 0; i < inputs.size(); ++i)
    given.push_back({inputs[i].name, inputs[i].dtype, parsed[i]});
  ASSIGN_OR_RETURN(const BoundInputs bound, BindInputs(model.signature, given));
  return bound.batch;
}

absl::StatusOr<std::vector<DeviceSpec>> ListLocalDevices(const LocalOptions& options) {
  ASSIGN_OR_RETURN(const std::filesystem::path scratch, ScratchDirectory(CacheDirectory(options)));
  return DiscoverDevicesAndAdvise(
      {.program = DefaultWorkerProgram(), .scratch_directory = scratch});
}

absl::StatusOr<std::unique_ptr<Device>> OpenLocalDevice(const LocalOptions& options) {
  ASSIGN_OR_RETURN(std::vector<DeviceSpec> devices, ListLocalDevices(options));
  if (options.device.empty()) {
    ASSIGN_OR_RETURN(devices, ChooseDevices(devices, {}, {}));
  } else {
    ASSIGN_OR_RETURN(devices, SelectDevices(devices, {options.device}));
  }
  ConfigureDrivers(devices[0].icd, CacheDirectory(options));
  const TransferMode transfer = options.transfer == "map"    ? TransferMode::kMap
                                : options.transfer == "copy" ? TransferMode::kCopy
                                                             : TransferMode::kAuto;
  return Device::Open(devices[0].index, {CacheDirectory(options), transfer});
}

}  // namespace inferry
