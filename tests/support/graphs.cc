#include "tests/support/graphs.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "tests/support/paths.h"

namespace inferry {
namespace {

// Apart from the daemons' cache, and with room for every driver, so that a second run finds
// its programs.
std::string CacheDirectory() { return TestCacheDirectory() / "units"; }
constexpr uint64_t kCacheBytes = uint64_t{1} << 30;

}  // namespace

Tensor RandomTensor(const Shape& shape, std::mt19937& random, const ElementType& type) {
  Tensor tensor(type.dtype, shape);
  if (IsIntegral(type.dtype)) {
    const int64_t limit = type.is_quantized() ? 3000 : 9;
    std::uniform_int_distribution<int64_t> distribution(-limit, limit);
    Tensor integers(DType::kInt64, shape);
    for (int64_t& value : integers.mutable_values<int64_t>()) value = distribution(random);
    StoreIntegers(integers, tensor);
    return tensor;
  }
  std::uniform_real_distribution<float> distribution(-2, 2);
  Tensor floats(DType::kFloat32, shape);
  for (float& value : floats.mutable_values<float>()) value = distribution(random);
  StoreFloats(floats, {}, tensor);
  return tensor;
}

Tensor FloatTensor(const Shape& shape, const std::vector<float>& values) {
  Tensor tensor(DType::kFloat32, shape);
  EXPECT_EQ(std::ssize(values), ElementCount(shape));
  std::ranges::copy(values, tensor.mutable_values<float>().begin());
  return tensor;
}

std::vector<float> ValuesOf(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

testing::AssertionResult IsClose(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << ToString(actual.shape()) << " is not " << ToString(expected.shape());
  }
  const absl::Span<const float> got = actual.values<float>();
  const absl::Span<const float> wanted = expected.values<float>();
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || (std::isfinite(wanted[i]) &&
                 std::abs(got[i] - wanted[i]) <= 1e-5 * (1 + std::abs(wanted[i]))))
      continue;
    return testing::AssertionFailure() << "element " << i << " of " << ToString(actual.shape())
                                       << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

ValueId GraphBuilder::Constant(const Shape& shape, const ElementType& type) {
  return graph_.AddConstant("", RandomTensor(shape, random_, type), type.quantization);
}

ValueId GraphBuilder::Input(const Shape& shape, const ElementType& type) {
  const std::string name = absl::StrCat("v", graph_.values.size());
  return graph_.inputs
      .emplace_back(Port{name, graph_.AddValue({.name = name,
                                                .dtype = type.dtype,
                                                .shape = shape,
                                                .quantization = type.quantization})})
      .value;
}

ValueId GraphBuilder::Constant(const Shape& shape, float scale) {
  Tensor data = RandomTensor(shape, random_);
  for (float& value : data.mutable_values<float>()) value *= scale;
  return graph_.AddConstant(absl::StrCat("v", graph_.values.size()), data);
}

ValueId GraphBuilder::AddConv(ValueId input, int64_t channels, const Window& window, int64_t groups,
                              const Epilogue& epilogue) {
  const Shape weights = {channels, window.y.size, window.x.size, shape(input).back() / groups};
  const float scale = 1 / std::sqrt(static_cast<float>(weights[1] * weights[2] * weights[3]));
  return Add(Conv(window, groups, epilogue),
             {input, Constant(weights, scale), Constant({channels})});
}

Graph GraphBuilder::Finish(const std::vector<ValueId>& outputs) {
  Graph graph = graph_;
  for (const ValueId id : outputs) graph.outputs.push_back({graph.values[id].name, id});
  return graph;
}

Graph QuantizedConv(bool is_signed, const Shape& input, int64_t channels, const Window& window,
                    int64_t groups, Clamp clamp) {
  const Shape shape = {channels, window.y.size, window.x.size, input[3] / groups};
  const float scale = 0.008F / std::sqrt(static_cast<float>(shape[1] * shape[2] * shape[3]));
  const ElementType data = is_signed ? Int8() : Uint8();
  ElementType weights = {data.dtype};
  for (int64_t i = 0; i < (is_signed ? channels : 1); ++i) {
    weights.quantization.scales.push_back(scale * static_cast<float>(1 + i % 3));
    weights.quantization.zero_points.push_back(is_signed ? 0 : 101);
  }
  ElementType bias = {DType::kInt32, weights.quantization};
  for (float& step : bias.quantization.scales) step *= data.scale();
  std::ranges::fill(bias.quantization.zero_points, 0);
  GraphBuilder b;
  const std::vector<ValueId> inputs = {b.Input(input, data), b.Constant(shape, weights),
                                       b.Constant({channels}, bias)};
  // A span, since GCC 14 gives a false -Warray-bounds for the list {data}.
  return b.Finish({b.Add(Conv(window, groups, {clamp}), inputs, {&data, 1})});
}

FoundDevice TestDevice() {
  ConfigureDrivers("", CacheDirectory());
  const std::vector<FoundDevice> devices = FindDevices();
  const auto cpu = std::ranges::find_if(devices, [](const FoundDevice& device) {
    return device.info.is_cpu && !device.info.is_software_rasteriser;
  });
  return cpu != devices.end() ? *cpu : devices.at(0);
}

std::unique_ptr<Device> OpenTestDevice(const FoundDevice& found, TransferMode transfer) {
  // Oclgrind takes build options from the environment, which the cache's key leaves out.
  const std::string directory = IsSimulated(found.info) ? "" : CacheDirectory();
  return Must(Device::Open(found, {directory, transfer, kCacheBytes}));
}

}  // namespace inferry
