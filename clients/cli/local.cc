#include "clients/cli/local.h"

#include <map>
#include <utility>

#include "clients/cli/tensors.h"
#include "engine/core/file.h"
#include "engine/core/model_folder.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/opencl/platform.h"
#include "scheduler/worker_process.h"

namespace inferry {
namespace {

std::filesystem::path CacheDirectory(const LocalOptions& options) {
  return options.cache_directory.empty() ? DefaultCacheDirectory()
                                         : std::filesystem::path(options.cache_directory);
}

}  // namespace

absl::StatusOr<Model> LoadModelFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Mapping file, MapFile(path));
  std::map<std::string, Mapping> mapped;
  const auto map = [&](const std::string& name) -> absl::StatusOr<absl::Span<const std::byte>> {
    if (!mapped.contains(name)) {
      ASSIGN_OR_RETURN(const UniqueFd data, OpenBesideModel(path, name));
      ASSIGN_OR_RETURN(Mapping mapping, Mapping::ReadOnly(data.get()));
      mapped.emplace(name, std::move(mapping));
    }
    return mapped[name].bytes();
  };
  return Annotate(LoadModel(file.bytes(), {.external_files = map}), Quoted(path));
}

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
  return DiscoverDevices(
      {.program = DefaultWorkerProgram(), .cache_directory = CacheDirectory(options)});
}

absl::StatusOr<std::unique_ptr<Device>> OpenLocalDevice(const LocalOptions& options) {
  ASSIGN_OR_RETURN(std::vector<DeviceSpec> devices, ListLocalDevices(options));
  if (!options.device.empty()) {
    ASSIGN_OR_RETURN(devices, SelectDevices(devices, {options.device}));
  }
  ConfigureDrivers(devices[0].icd, CacheDirectory(options));
  const TransferMode transfer = options.transfer == "map"    ? TransferMode::kMap
                                : options.transfer == "copy" ? TransferMode::kCopy
                                                             : TransferMode::kAuto;
  return Device::Open(devices[0].index, {CacheDirectory(options), transfer});
}

}  // namespace inferry
