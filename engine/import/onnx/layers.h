#ifndef INFERRY_ENGINE_IMPORT_ONNX_LAYERS_H_
#define INFERRY_ENGINE_IMPORT_ONNX_LAYERS_H_

#include "engine/import/onnx/node.h"

namespace inferry {

// ONNX's Conv without its bias, by the node's attributes. The result is channels-last.
Operand Convolve(OnnxNode& node, const Operand& data, const Operand& kernel);

// ONNX's MatMul. A constant matrix on the right may be quantized.
Operand MultiplyMatrices(OnnxNode& node, const Operand& left, const Operand& right);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_LAYERS_H_
