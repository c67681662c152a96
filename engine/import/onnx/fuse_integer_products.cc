#include "engine/import/onnx/fuse_integer_products.h"

#include <map>
#include <optional>
#include <string>
#include <utility>

namespace inferry {
namespace {

class Fuser {
 public:
  explicit Fuser(const OnnxFile& file) : file_(file) {
    for (const OnnxOperator& op : file.operators) {
      for (const std::string& name : op.outputs) writers_.emplace(name, &op);
    }
    writers_.erase("");
  }

  std::optional<OnnxOperator> Fused(const OnnxOperator& multiply, size_t side) const {
    const OnnxOperator* cast = Writer(multiply.inputs[side], "Cast", 1);
    const OnnxOperator* scales = Writer(multiply.inputs[1 - side], "Mul", 2);
    if (cast == nullptr || scales == nullptr) return std::nullopt;
    const OnnxOperator* conv = Writer(cast->inputs[0], "ConvInteger", 3);
    const OnnxOperator* product =
        conv != nullptr ? conv : Writer(cast->inputs[0], "MatMulInteger", 3);
    if (product == nullptr) return std::nullopt;
    const OnnxOperator* quantize = Writer(product->inputs[0], "DynamicQuantizeLinear", 1);
    if (quantize == nullptr || quantize->outputs.size() != 3) return std::nullopt;
    const std::string& own = quantize->outputs[1];
    const std::string& other = scales->inputs[scales->inputs[0] == own ? 1 : 0];
    if ((scales->inputs[0] != own && scales->inputs[1] != own) || !IsScale(other, conv == nullptr))
      return std::nullopt;
    OnnxOperator fused = *product;
    fused.type = conv != nullptr ? kConvIntegerToFloat : "com.microsoft.MatMulIntegerToFloat";
    fused.inputs.insert(fused.inputs.begin() + 2, {own, other});
    fused.outputs = multiply.outputs;
    return fused;
  }

 private:
  const OnnxOperator* Writer(const std::string& name, const char* type, size_t inputs) const {
    const auto found = writers_.find(name);
    const bool suits = found != writers_.end() && found->second->type == type &&
                       found->second->inputs.size() >= inputs;
    return suits ? found->second : nullptr;
  }

  // Whether the tensor is one number, or with `by_column` perhaps one for each column.
  bool IsScale(const std::string& name, bool by_column) const {
    if (const OnnxOperator* quantize = Writer(name, "DynamicQuantizeLinear", 1))
      return quantize->outputs[0] != name;
    const auto found = file_.initializers.find(name);
    if (found == file_.initializers.end() || !found->second.ok()) return false;
    const Shape& shape = found->second->data.shape();
    return Rank(shape) <= 1 && (by_column || ElementCount(shape) == 1);
  }

  const OnnxFile& file_;
  std::map<std::string, const OnnxOperator*> writers_;
};

}  // namespace

void FuseIntegerProducts(OnnxFile& file) {
  const Fuser fuser(file);
  for (OnnxOperator& op : file.operators) {
    for (size_t side = 0; side < 2 && op.type == "Mul" && op.inputs.size() == 2; ++side) {
      if (std::optional<OnnxOperator> fused = fuser.Fused(op, side)) op = *std::move(fused);
    }
  }
}

}  // namespace inferry
