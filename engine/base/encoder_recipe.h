#ifndef INFERRY_ENGINE_BASE_ENCODER_RECIPE_H_
#define INFERRY_ENGINE_BASE_ENCODER_RECIPE_H_

#include <array>

#include "absl/strings/string_view.h"

namespace inferry {

// An encoder recipe is a model file in JSON, which the daemon writes for a Hugging Face folder. The
// weights stay in the folder's files, which it names as external data:
//
//   {"encoder": {"config": CONFIG_JSON, "files": ["model.safetensors", ...],
//                "pooling": ["sum", "max"],
//                "layers": [{"file": "...", "name": "linear", "activation": "tanh",
//                            "residual": false}]}}
//
// The first file has the transformer, as safetensors or ONNX. Each pooling has an input of one
// number a token: a weight for "sum", and a bias for "max". Their results are concatenated, and go
// through the dense layers.
inline constexpr absl::string_view kEncoderRecipeStart = R"({"encoder":)";

// The values of `model_type` whose graph is built from safetensors.
inline constexpr std::array<absl::string_view, 6> kBuiltEncoders = {
    "bert", "camembert", "distilbert", "mpnet", "roberta", "xlm-roberta"};

// The inputs, all of shape [rows, tokens]. A graph has those that it needs.
inline constexpr char kTokenIds[] = "input_ids";
inline constexpr char kTokenTypes[] = "token_type_ids";
inline constexpr char kAttentionMask[] = "attention_mask";
inline constexpr char kTokenOffsets[] = "position_ids";   // From 0.
inline constexpr char kPositionRows[] = "position_rows";  // Of the table of position embeddings.
inline constexpr char kPoolingPrefix[] = "pooling_";      // Followed by the pooling's number.

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_ENCODER_RECIPE_H_
