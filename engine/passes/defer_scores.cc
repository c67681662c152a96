#include <memory>

#include "engine/ops/detection.h"
#include "engine/ops/elementwise.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {

void DeferScores(Graph& graph) {
  const Links links(graph);
  for (Node& node : graph.nodes) {
    const auto* detect = node.As<DetectBoxes>();
    if (detect == nullptr) continue;
    Node* last = links.ProducerForOneReader(node.inputs[1]);
    const Node* sigmoid = last != nullptr && IsConversion(graph, *last, Conversion::kDequantize)
                              ? links.ProducerForOneReader(last->inputs[0])
                              : last;
    const Elementwise* op = sigmoid != nullptr ? sigmoid->As<Elementwise>() : nullptr;
    if (op == nullptr || op->function != &kLogistic || op->clamp != Clamp()) continue;

    DetectionOptions options = detect->options;
    options.sigmoid_type = graph.values[sigmoid->outputs[0]].type();
    node.op = std::make_shared<DetectBoxes>(options);
    const ValueId logits = sigmoid->inputs[0];
    if (graph.values[logits].dtype == DType::kFloat32) {
      node.inputs[1] = logits;
    } else {
      last->op = std::make_shared<Elementwise>(kIdentity);
      last->inputs = {logits};
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
