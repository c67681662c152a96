#ifndef INFERRY_ENGINE_IMPORT_ONNX_FUSED_ATTENTION_H_
#define INFERRY_ENGINE_IMPORT_ONNX_FUSED_ATTENTION_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "engine/import/onnx/node.h"

namespace inferry {

// Where com.microsoft.Attention, or an operator like it, has its optional inputs.
struct SelfAttentionInputs {
  size_t mask_index;
  size_t past;
  std::optional<size_t> attention_bias;
};

// Emits everything after such an operator's projection, and reads all its attributes. `projected`
// is [B,S,Q+K+V] with the bias added.
absl::Status EmitSelfAttention(OnnxNode& node, const Operand& projected,
                               const SelfAttentionInputs& inputs);

// The same where `project` computes a range of the projection's `width` columns. That saves the
// three slices, and PackProjections joins three Dense layers again.
absl::Status EmitSelfAttention(OnnxNode& node, int64_t width,
                               absl::FunctionRef<Operand(int64_t begin, int64_t end)> project,
                               const SelfAttentionInputs& inputs);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_FUSED_ATTENTION_H_
