#ifndef INFERRY_ENGINE_IMPORT_ONNX_FUSE_INTEGER_PRODUCTS_H_
#define INFERRY_ENGINE_IMPORT_ONNX_FUSE_INTEGER_PRODUCTS_H_

#include "engine/import/onnx/file.h"

namespace inferry {

// An operator like com.microsoft.MatMulIntegerToFloat, for convolutions. It has no name in ONNX.
inline constexpr char kConvIntegerToFloat[] = "inferry.ConvIntegerToFloat";

// quantize_dynamic follows each MatMulInteger or ConvInteger with a Cast and a Mul by both scales.
// Replaces that Mul with one operator for all three, whose result needs no exact INT32 tensor.
void FuseIntegerProducts(OnnxFile& file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_FUSE_INTEGER_PRODUCTS_H_
