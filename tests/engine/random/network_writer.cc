#include "tests/engine/random/network_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

// These keep the references quick.
constexpr int64_t kMostElements = 24000;
constexpr int64_t kMostProducts = 1500000;

Tensor Scaled(Tensor tensor, float scale, float offset) {
  for (float& value : tensor.mutable_values<float>()) value = value * scale + offset;
  return tensor;
}

}  // namespace

NetworkWriter::NetworkWriter(uint32_t seed)
    : seed_(seed),
      random_(seed),
      format_(Pick({Format::kFloat, Format::kFloat, Format::kQuantized, Format::kPairs})),
      stored_(Pick({DType::kInt8, DType::kUint8})),
      is_planar_(OneIn(2)) {
  const bool is_open = OneIn(2);
  const auto side = [&] { return OneIn(4) ? Between(1, 4) : Between(3, 12) * Between(1, 2); };
  Shape shape = {1, side(), side(), Pick({1, 3, 3, 4, 5, 8, 13, 16, 17, 24})};
  for (int size = 0; size < kSizes; ++size) {
    if (is_open) shape[1] = side(), shape[2] = side();
    shapes_.push_back({Arranged(shape)});
  }
  if (is_open) shape[1] = shape[2] = kDynamic;
  const ElementType type = NewType();
  const std::string name = absl::StrCat("seed ", seed, " input");
  graph_.inputs = {{name, graph_.AddValue({name, type.dtype, Arranged(shape), type.quantization})}};
}

int64_t NetworkWriter::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

Shape NetworkWriter::Arranged(const Shape& sizes) const {
  return is_planar_ ? Permuted(sizes, {0, 3, 1, 2}) : sizes;
}

int64_t NetworkWriter::Size(ValueId image, int axis) const {
  return image == kNoValue ? 1 : graph_.values[image].shape[Axis(axis)];
}

ElementType NetworkWriter::NewType() {
  if (!is_quantized()) return {};
  const float scale = 1e-5F * static_cast<float>(Between(1000, 5000));
  // A rectified tensor has its zero at the end of the range.
  const int64_t zero = OneIn(8) ? 0 : Between(60, 190);
  return {stored_, {{scale}, {zero - (stored_ == DType::kInt8 ? 128 : 0)}}};
}

ValueId NetworkWriter::AddConstant(const Tensor& floats, const ElementType& type) {
  Tensor data(type.dtype, floats.shape());
  StoreFloats(floats, type.quantization, data);
  return graph_.AddConstant("", data, type.quantization);
}

ValueId NetworkWriter::Constant(const Shape& shape, float scale, float offset) {
  const Tensor floats = Scaled(RandomTensor(shape, random_), scale, offset);
  return AddConstant(floats, NewType());
}

ValueId NetworkWriter::Indices(int64_t count, int64_t limit) {
  std::vector<int64_t> indices(count);
  for (int64_t& index : indices) index = Between(0, limit - 1);
  return graph_.AddConstant("", IntegerTensor(DType::kInt32, {count}, indices));
}

ValueId NetworkWriter::Filler(ValueId image, float value) {
  return image == kNoValue ? kNoValue
                           : AddConstant(FloatTensor({1}, {value}), graph_.values[image].type());
}

ValueId NetworkWriter::Append(const OperatorPtr& op, const std::vector<ValueId>& inputs,
                              const ElementType& type) {
  if (std::ranges::count(inputs, kNoValue) > 0) return kNoValue;
  std::vector<Shape> made;
  for (std::vector<Shape>& shapes : shapes_) {
    while (shapes.size() < graph_.values.size())
      shapes.push_back(graph_.values[shapes.size()].shape);
    const std::vector<Shape> operands = Select(shapes, inputs);
    const absl::StatusOr<std::vector<Shape>> outputs = op->InferShapes(operands);
    if (!outputs.ok()) return kNoValue;
    const int64_t count = ElementCount(made.emplace_back(outputs->front()));
    if (count < 1 || count > kMostElements ||
        count * op->MultiplyAddsPerOutput(operands) > kMostProducts)
      return kNoValue;
  }
  const absl::StatusOr<std::vector<ValueId>> ids = graph_.AddNode({op, inputs}, {type});
  if (!ids.ok()) return kNoValue;
  for (int size = 0; size < kSizes; ++size) shapes_[size].push_back(made[size]);
  graph_.values.back().name = absl::StrCat("seed ", seed_, " value ", ids->front());
  return ids->front();
}

ValueId NetworkWriter::Converted(ValueId id, const ElementType& type) {
  if (id != kNoValue && graph_.values[id].type() == type) return id;
  return Append(std::make_shared<Elementwise>(kIdentity), {id}, type);
}

ValueId NetworkWriter::AddInFormat(const OperatorPtr& op, std::vector<ValueId> inputs) {
  if (std::ranges::count(inputs, kNoValue) > 0) return kNoValue;
  const bool only_moves = op->domain() == Domain::kStored;
  const bool keeps_type = only_moves || (op->name().find("Pool") != std::string::npos && OneIn(2));
  const ElementType type = keeps_type ? graph_.values[inputs[0]].type() : NewType();
  for (size_t i = 0; i < (EpilogueOf(*op) != nullptr ? 1 : inputs.size()); ++i) {
    if (!graph_.values[inputs[i]].type().is_quantized()) continue;
    if (format_ == Format::kPairs) {
      inputs[i] = Converted(inputs[i], {});
    } else if (only_moves) {
      inputs[i] = Converted(inputs[i], type);
    }
  }
  return Converted(Append(op, inputs, format_ == Format::kPairs ? ElementType() : type), type);
}

ValueId NetworkWriter::ToChannelsLast(ValueId image) {
  return is_planar_ ? Add(Transpose({0, 2, 3, 1}), {image}) : image;
}

ValueId NetworkWriter::FromChannelsLast(ValueId image) {
  return is_planar_ ? Add(Transpose({0, 3, 1, 2}), {image}) : image;
}

std::vector<ValueId> NetworkWriter::WithWeights(ValueId data, const Shape& weights_shape) {
  const int64_t channels = weights_shape[0];
  const int64_t terms = ElementCount(weights_shape) / channels;
  const float scale = 0.8F / std::sqrt(static_cast<float>(terms));
  if (data == kNoValue) return {kNoValue};
  if (!is_quantized()) return {data, Constant(weights_shape, scale), Constant({channels}, 0.3F)};

  ElementType weights = {OneIn(6) ? Pick({DType::kInt8, DType::kUint8}) : stored_};
  ElementType bias = {DType::kInt32};
  const bool is_symmetric = weights.dtype == DType::kInt8 && !OneIn(6);
  for (int64_t entries = OneIn(2) ? channels : 1; entries > 0; --entries) {
    const float step = scale / static_cast<float>(Between(40, 120));
    weights.quantization.scales.push_back(step);
    weights.quantization.zero_points.push_back(
        is_symmetric ? 0 : Between(-20, 20) + (weights.dtype == DType::kUint8 ? 128 : 0));
    bias.quantization.scales.push_back(step * graph_.values[data].type().scale());
    bias.quantization.zero_points.push_back(0);
  }
  const Tensor steps = RandomTensor({channels}, random_, bias);
  return {
      data,
      graph_.AddConstant("", RandomTensor(weights_shape, random_, weights), weights.quantization),
      format_ == Format::kPairs ? graph_.AddConstant("", ToFloats(steps, bias.quantization))
                                : graph_.AddConstant("", steps, bias.quantization)};
}

ValueId NetworkWriter::AddConv(ValueId image, int64_t channels, const Window& window,
                               int64_t groups, Clamp clamp) {
  const Shape shape = {channels, window.y.size, window.x.size, Size(image, 3) / groups};
  return FromChannelsLast(
      Add(Conv(window, groups, {clamp}), WithWeights(ToChannelsLast(image), shape)));
}

ValueId NetworkWriter::AddDense(ValueId rows, int64_t channels) {
  if (rows == kNoValue || graph_.values[rows].shape.back() == kDynamic) return kNoValue;
  return Add(Dense(/*keep_axes=*/true, {}),
             WithWeights(rows, {channels, graph_.values[rows].shape.back()}));
}

Network NetworkWriter::Finish(const std::vector<ValueId>& outputs) {
  for (const ValueId id : outputs) {
    if (id == kNoValue) continue;
    graph_.outputs.push_back({absl::StrCat("seed ", seed_, " output ", graph_.outputs.size()), id});
  }
  Network network = {std::move(graph_)};
  for (const std::vector<Shape>& shapes : shapes_) network.sizes.push_back(shapes[0]);
  return network;
}

}  // namespace inferry
