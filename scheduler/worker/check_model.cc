#include "scheduler/worker/check_model.h"

#include <cmath>
#include <random>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/import/graph_writer.h"
#include "engine/ops/conv.h"
#include "engine/ops/layer_norm.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/reduce.h"
#include "engine/tensor/noise.h"

namespace inferry {
namespace {

constexpr char kOwn[] = "/own";

Window Square(int64_t size, int64_t stride = 1) {
  return {{size, stride}, {size, stride}, Padding::kSame};
}

class LayerWriter : public GraphWriter {
 public:
  // With `is_fenced`, each layer gets an identity step on both sides, since only a model's internal
  // tensors are stored as FP16 or in textures.
  LayerWriter(Graph& graph, bool is_fenced) : GraphWriter(graph), is_fenced_(is_fenced) {}

  absl::Status AddLayer(const std::string& name, const std::vector<Shape>& shapes,
                        absl::FunctionRef<Operand(const std::vector<ValueId>&)> write,
                        const ElementType& type = {}) {
    size_t named = graph().values.size();
    const auto name_them = [&](const char* part) {
      for (; named < graph().values.size(); ++named)
        graph().values[named].name = absl::StrCat(name, part, named);
    };
    std::vector<ValueId> inputs;
    for (const Shape& shape : shapes) {
      const ValueId id = graph().AddValue(
          {.dtype = type.dtype, .shape = shape, .quantization = type.quantization});
      name_them("/input");
      graph().inputs.push_back({graph().values[id].name, id});
      ASSIGN_OR_RETURN(inputs.emplace_back(), Fence(id));
      name_them("/before");
    }
    ASSIGN_OR_RETURN(const ValueId result, write(inputs));
    name_them(kOwn);
    ASSIGN_OR_RETURN(const ValueId output, Fence(result));
    name_them("/after");
    graph().outputs.push_back({graph().values[output].name, output});
    layers_.push_back(name);
    return absl::OkStatus();
  }

  Operand Convolve(ValueId input, int64_t channels, const Window& window, int64_t groups = 1) {
    const Shape weights = {channels, window.y.size, window.x.size, shape(input).back() / groups};
    const float scale = 2 / std::sqrt(static_cast<float>(weights[1] * weights[2] * weights[3]));
    return Add(Conv(window, groups, {}), {input, Reals(weights, scale), Reals({channels}, 1)});
  }

  Operand ConvolveBytes(ValueId input, int64_t channels) {
    constexpr float kWeightStep = 0.0005;
    Tensor weights(DType::kInt8, {channels, 3, 3, shape(input).back()});
    FillWithNoise(weights);
    const ValueId bias = graph().AddConstant("", Tensor(DType::kInt32, {channels}),
                                             {{kWeightStep * type(input).scale()}, {0}});
    return Add(Conv(Square(3), 1, {}),
               {input, graph().AddConstant("", weights, {{kWeightStep}, {0}}), bias});
  }

  ValueId Reals(const Shape& shape, float limit) {
    Tensor tensor(DType::kFloat32, shape);
    std::uniform_real_distribution<float> distribution(-limit, limit);
    for (float& value : tensor.mutable_values<float>()) value = distribution(random_);
    return graph().AddConstant("", tensor);
  }

  const std::vector<std::string>& layers() const { return layers_; }

 private:
  Operand Fence(ValueId id) { return is_fenced_ ? Add(Pool(Pool::Kind::kMax, {}, {}), {id}) : id; }

  bool is_fenced_;
  std::vector<std::string> layers_;
  std::minstd_rand random_;
};

// The layers are small enough for the reference implementation to take a second.
absl::Status WriteLayers(LayerWriter& w) {
  RETURN_IF_ERROR(w.AddLayer("1x1 convolution", {{1, 28, 28, 128}},
                             [&](const auto& x) { return w.Convolve(x[0], 128, {}); }));
  RETURN_IF_ERROR(w.AddLayer("3x3 convolution", {{1, 28, 28, 64}},
                             [&](const auto& x) { return w.Convolve(x[0], 64, Square(3)); }));
  RETURN_IF_ERROR(w.AddLayer("depthwise convolution", {{1, 56, 56, 64}},
                             [&](const auto& x) { return w.Convolve(x[0], 64, Square(3), 64); }));
  RETURN_IF_ERROR(w.AddLayer("transposed convolution", {{1, 28, 28, 64}}, [&](const auto& x) {
    return w.Add(OverlapAdd(Square(3, 2), kDynamic, kDynamic, {}),
                 {w.Convolve(x[0], int64_t{3} * 3 * 16, {}), w.Reals({16}, 1)});
  }));
  RETURN_IF_ERROR(w.AddLayer("matrix product", {{1, 4, 128, 64}, {1, 4, 64, 128}},
                             [&](const auto& x) { return w.Add(MatMul(), x); }));
  RETURN_IF_ERROR(w.AddLayer("attention", {{1, 4, 128, 64}}, [&](const auto& x) {
    const Operand scores = w.Add(MatMul(), {x[0], w.Reorder(x[0], {0, 1, 3, 2})});
    return w.Add(MatMul(), {w.Add(Normalize(Normalize::Kind::kSoftmax), {scores}), x[0]});
  }));
  RETURN_IF_ERROR(w.AddLayer("layer norm", {{1, 4, 128, 384}}, [&](const auto& x) {
    return w.Add(LayerNorm(1e-5F, false), {x[0], w.Reals({384}, 1), w.Reals({384}, 1)});
  }));
  RETURN_IF_ERROR(w.AddLayer("pooling", {{1, 56, 56, 64}}, [&](const auto& x) {
    return w.Add(Pool(Pool::Kind::kAverage, Square(3, 2), {}), x);
  }));
  // Longer than the 65,535 iterations after which llvmpipe ends a loop.
  RETURN_IF_ERROR(w.AddLayer("long reduction", {{1, 300, 300, 4}}, [&](const auto& x) {
    return w.Add(Reduce(Reduce::Kind::kMean, 0b110, true), x);
  }));
  return w.AddLayer("quantized convolution", {{1, 28, 28, 32}},
                    [&](const auto& x) { return w.ConvolveBytes(x[0], 64); },
                    {DType::kInt8, {{0.02}, {-9}}});
}

}  // namespace

absl::StatusOr<CheckModel> CheckModel::Create(const KernelOptions& kernels) {
  Graph graph;
  LayerWriter writer(graph, kernels.family != Family::kWide);
  RETURN_IF_ERROR(WriteLayers(writer));
  ASSIGN_OR_RETURN(Model model, PrepareModel(std::move(graph), {.kernels = kernels}));
  return CheckModel{std::move(model), writer.layers()};
}

int CheckModel::LayerOf(absl::string_view tensor) const {
  for (int i = 0; i < std::ssize(layers); ++i) {
    if (absl::StartsWith(tensor, layers[i] + "/")) return i;
  }
  return -1;
}

bool CheckModel::IsLayersOwn(absl::string_view tensor) { return absl::StrContains(tensor, kOwn); }

}  // namespace inferry
