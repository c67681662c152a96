#ifndef INFERRY_ENGINE_IMPORT_ENCODER_ENCODER_WRITER_H_
#define INFERRY_ENGINE_IMPORT_ENCODER_ENCODER_WRITER_H_

#include <string>

#include "engine/base/json.h"
#include "engine/import/encoder/safetensors.h"
#include "engine/import/graph_writer.h"

namespace inferry {

// Writes the layers of a BERT-like encoder from a safetensors file.
class EncoderWriter : public GraphWriter {
 public:
  using GraphWriter::GraphWriter;

  // The graph's input of shape [rows, tokens] that has this name. The first call adds it.
  ValueId TokenInput(const std::string& name, DType dtype);
  // The hidden states, [rows, tokens, hidden]. Throws if `config` lacks a key.
  Operand Transformer(const nlohmann::json& config, const Safetensors& weights);
  // Reads NAME.weight and, if it is there, NAME.bias.
  Operand Linear(const Safetensors& weights, const std::string& name, const Operand& input);
  // By the name in a config.json.
  Operand Activation(const std::string& name, const Operand& input);

 private:
  Operand Weights(const Safetensors& weights, const std::string& name, const Shape& shape);
  Operand Embedding(const Safetensors& weights, const std::string& name, const char* input);
  Operand Norm(const Safetensors& weights, const std::string& name, float epsilon,
               const Operand& input);
  Operand RelativeBias(const Safetensors& weights, const std::string& name, int64_t heads);
  Operand Attend(const Operands& projections, int64_t heads, const std::optional<Operand>& bias);
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ENCODER_ENCODER_WRITER_H_
