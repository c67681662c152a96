#include "engine/import/encoder/encoder_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "engine/base/encoder_recipe.h"
#include "engine/ops/conv.h"
#include "engine/ops/gather.h"
#include "engine/ops/layer_norm.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

// The keys in config.json, and the names of a layer's tensors.
struct LayerNames {
  const char *layers_key, *heads_key, *activation_key;
  const char* layer;
  std::array<const char*, 3> projections;
  const char *attention_output, *attention_norm;
  const char *expansion, *contraction, *output_norm;
};

// clang-format off
constexpr LayerNames kBert = {
    "num_hidden_layers", "num_attention_heads", "hidden_act", "encoder.layer.",
    {"attention.self.query", "attention.self.key", "attention.self.value"},
    "attention.output.dense", "attention.output.LayerNorm",
    "intermediate.dense", "output.dense", "output.LayerNorm"};
constexpr LayerNames kMpnet = {
    "num_hidden_layers", "num_attention_heads", "hidden_act", "encoder.layer.",
    {"attention.attn.q", "attention.attn.k", "attention.attn.v"},
    "attention.attn.o", "attention.LayerNorm",
    "intermediate.dense", "output.dense", "output.LayerNorm"};
constexpr LayerNames kDistilBert = {
    "n_layers", "n_heads", "activation", "transformer.layer.",
    {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
    "attention.out_lin", "sa_layer_norm",
    "ffn.lin1", "ffn.lin2", "output_layer_norm"};
// clang-format on

constexpr int64_t kBuckets = 32;
constexpr int64_t kFarthest = 128;

// MPNet's buckets: half for each direction, of which half are exact and half grow geometrically.
int64_t BucketOf(int64_t distance) {
  constexpr int64_t kExact = kBuckets / 4;
  const int64_t size = std::abs(distance);
  // They are a factor of sqrt(2) apart, so squares find them without rounding.
  const auto far =
      kExact +
      static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(size * size / (kExact * kExact)))) -
      1;
  return (distance > 0 ? kBuckets / 2 : 0) +
         (size < kExact ? size : std::min(far, kBuckets / 2 - 1));
}

}  // namespace

ValueId EncoderWriter::TokenInput(const std::string& name, DType dtype) {
  std::vector<Port>& inputs = graph().inputs;
  if (const auto found = std::ranges::find(inputs, name, &Port::name); found != inputs.end())
    return found->value;
  const ValueId id = graph().AddValue({name, dtype, {kDynamic, kDynamic}});
  inputs.push_back(
      {name, id,
       inputs.empty() ? std::vector<std::string>{"rows", "tokens"} : inputs[0].axis_names});
  return id;
}

Operand EncoderWriter::Transformer(const nlohmann::json& config, const Safetensors& weights) {
  const std::string type = config.at("model_type");
  const LayerNames& names = type == "distilbert" ? kDistilBert : type == "mpnet" ? kMpnet : kBert;
  if (const auto kind = MemberOr<std::string>(config, "position_embedding_type", "absolute");
      kind != "absolute")
    return absl::UnimplementedError(
        absl::StrCat("position_embedding_type is ", Quoted(kind), "; export the model to ONNX"));
  if (MemberOr(config, "is_decoder", false))
    return absl::UnimplementedError("is_decoder is true; export the model to ONNX");
  const auto layers = IntegerOf<int64_t>(config.at(names.layers_key));
  const auto heads = IntegerOf<int64_t>(config.at(names.heads_key));
  const auto activation = MemberOr<std::string>(config, names.activation_key, "gelu");
  const auto epsilon =
      static_cast<float>(std::clamp(MemberOr(config, "layer_norm_eps", 1e-12), 0.0, 1.0));
  ASSIGN_OR_RETURN(const std::string root, weights.PrefixOf("embeddings.word_embeddings.weight"));

  const std::string embeddings = root + "embeddings.";
  Operand state = Embedding(weights, embeddings + "word_embeddings.weight", kTokenIds);
  if (const std::string table = embeddings + "token_type_embeddings.weight";
      weights.contains(table))
    state = Apply(kAdd, {state, Embedding(weights, table, kTokenTypes)});
  state = Apply(
      kAdd, {state, Embedding(weights, embeddings + "position_embeddings.weight", kPositionRows)});
  state = Norm(weights, embeddings + "LayerNorm", epsilon, state);
  std::optional<Operand> bias;
  if (type == "mpnet")
    bias = RelativeBias(weights, root + "encoder.relative_attention_bias.weight", heads);

  for (int64_t i = 0; i < layers && state.ok(); ++i) {
    const std::string layer = absl::StrCat(root, names.layer, i, ".");
    Operands projections;
    for (const char* name : names.projections)
      projections.push_back(Linear(weights, layer + name, state));
    const Operand attended =
        Linear(weights, layer + names.attention_output, Attend(projections, heads, bias));
    state = Norm(weights, layer + names.attention_norm, epsilon, Apply(kAdd, {attended, state}));
    const Operand inner = Activation(activation, Linear(weights, layer + names.expansion, state));
    state = Norm(weights, layer + names.output_norm, epsilon,
                 Apply(kAdd, {Linear(weights, layer + names.contraction, inner), state}));
  }
  return state;
}

Operand EncoderWriter::Linear(const Safetensors& weights, const std::string& name,
                              const Operand& input) {
  ASSIGN_OR_RETURN(const ValueId id, input);
  ASSIGN_OR_RETURN(const ValueId matrix,
                   Weights(weights, name + ".weight", {kDynamic, shape(id).back()}));
  const Shape outputs = {shape(matrix)[0]};
  const Operand bias =
      weights.contains(name + ".bias") ? Weights(weights, name + ".bias", outputs) : Zeros(outputs);
  return Add(Dense(true, {}), {id, matrix, bias});
}

Operand EncoderWriter::Activation(const std::string& name, const Operand& input) {
  const std::map<std::string, const ScalarFunction*> functions = {{"gelu", &kGelu},
                                                                  {"gelu_new", &kTanhGelu},
                                                                  {"gelu_pytorch_tanh", &kTanhGelu},
                                                                  {"sigmoid", &kLogistic},
                                                                  {"tanh", &kTanh}};
  if (name == "identity") return input;
  if (name == "relu") return Apply(kMaximum, {input, Scalar(0)});
  if (name == "silu" || name == "swish")
    return Apply(kMultiply, {input, Apply(kLogistic, {input})});
  if (functions.contains(name)) return Apply(*functions.at(name), {input});
  return absl::UnimplementedError(
      absl::StrCat("the activation ", Quoted(name), " is not supported"));
}

Operand EncoderWriter::Weights(const Safetensors& weights, const std::string& name,
                               const Shape& shape) {
  ASSIGN_OR_RETURN(const Tensor tensor, weights.Read(name, shape));
  // Any number of tensors may name the same bytes.
  if (!graph().budget.Spend(static_cast<double>(tensor.bytes().size())))
    return graph().budget.status();
  return graph().AddConstant(Printable(name), tensor);
}

Operand EncoderWriter::Embedding(const Safetensors& weights, const std::string& name,
                                 const char* input) {
  const Operand table = Weights(weights, name, {kDynamic, kDynamic});
  return Add(Gather::AlongAxis(0, 0).Checked(), {table, TokenInput(input, DType::kInt32)});
}

Operand EncoderWriter::Norm(const Safetensors& weights, const std::string& name, float epsilon,
                            const Operand& input) {
  ASSIGN_OR_RETURN(const ValueId id, input);
  const Shape line = {shape(id).back()};
  if (line[0] > LayerNorm::kLongestLine)
    return InvalidArgument("the hidden size is ", line[0], "; the limit is ",
                           LayerNorm::kLongestLine);
  // Checkpoints that come from TensorFlow have the other names.
  const bool is_old = weights.contains(name + ".gamma");
  return Add(LayerNorm(epsilon, /*is_rms=*/false),
             {id, Weights(weights, name + (is_old ? ".gamma" : ".weight"), line),
              Weights(weights, name + (is_old ? ".beta" : ".bias"), line)});
}

// [rows, heads, queries, keys], looked up by the distance from the query to the key.
Operand EncoderWriter::RelativeBias(const Safetensors& weights, const std::string& name,
                                    int64_t heads) {
  ASSIGN_OR_RETURN(const Tensor buckets,
                   weights.Read(name, {kBuckets, std::max<int64_t>(heads, 1)}));
  constexpr int64_t kDistances = 2 * kFarthest + 1;
  Tensor table(DType::kFloat32, {buckets.shape()[1], kDistances});
  for (int64_t i = 0; i < ElementCount(table.shape()); ++i)
    table.mutable_values<float>()[i] =
        buckets.values<float>()[BucketOf(i % kDistances - kFarthest) * table.shape()[0] +
                                i / kDistances];
  const ValueId offsets = TokenInput(kTokenOffsets, DType::kInt32);
  const auto integer = [&](int64_t value) {
    return Scalar(static_cast<double>(value), DType::kInt32);
  };
  const Operand keys =
      Add(Unsqueeze(AxisSet().set(1)), {Apply(kAdd, {offsets, integer(kFarthest)})});
  Operand index = Apply(kSubtract, {keys, Add(Unsqueeze(AxisSet().set(2)), {offsets})});
  index = Apply(kMinimum, {Apply(kMaximum, {index, integer(0)}), integer(kDistances - 1)});
  return MoveAxis(Add(Gather::AlongAxis(1, 0), {graph().AddConstant(name, table), index}), 0, 1);
}

// Each row has its own length, so nothing needs a mask.
Operand EncoderWriter::Attend(const Operands& projections, int64_t heads,
                              const std::optional<Operand>& bias) {
  ASSIGN_OR_RETURN(const ValueId queries, projections[0]);
  const int64_t hidden = shape(queries).back();
  if (heads < 1 || hidden % heads != 0)
    return InvalidArgument("a hidden size of ", hidden, " cannot be split into ", heads, " heads");
  const int64_t depth = hidden / heads;
  const auto split = [&](size_t i) {
    return MoveAxis(Add(Reshape({heads, depth}, 2), {projections[i]}), 2, 1);
  };
  Operand scores = Apply(kMultiply, {Add(MatMul(), {split(0), MoveAxis(split(1), 3, 2)}),
                                     Scalar(1 / std::sqrt(depth))});
  if (bias) scores = Apply(kAdd, {scores, *bias});
  const Operand mixed =
      Add(MatMul(), {Add(Normalize(Normalize::Kind::kSoftmax), {scores}), split(2)});
  return Add(Reshape({hidden}, 2), {MoveAxis(mixed, 1, 2)});
}

}  // namespace inferry
