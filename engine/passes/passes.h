#ifndef INFERRY_ENGINE_PASSES_PASSES_H_
#define INFERRY_ENGINE_PASSES_PASSES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/tensor/signature.h"

namespace inferry {

// Each pass leaves the graph's outputs as they were, up to rounding, unless it says otherwise.

// Makes the named tensors the outputs. Any tensor that the file's operators read or write will do.
absl::Status SelectOutputs(Graph& graph, absl::Span<const std::string> names);

// Drops the nodes that no output needs, and the data of constants that nothing reads.
void RemoveDeadNodes(Graph& graph);

// Drops the values that nothing refers to, which every plan would copy. Ids change.
void RemoveUnusedValues(Graph& graph);

// Replaces nodes whose inputs are all constant by their results.
void FoldConstants(Graph& graph);

// Narrows the inputs to these shapes, and folds what then follows from them.
absl::Status Specialize(Graph& graph, absl::Span<const Shape> input_shapes);

// Decides whether the first axis of the inputs and outputs is a batch, that is, whether n rows
// give what each row gives alone. If so, gives the rows that the graph computes at a time: 1 for an
// open axis. Otherwise gives 0.
int64_t FindBatchRows(const Graph& graph);

// For each output, what the operators before it show of its values. It reads unfused graphs.
std::vector<ValueKind> InferOutputKinds(const Graph& graph);

// Whether a Squeeze without axes would drop the open first axis of a lone row, so that later
// operators would count their axes differently. That axis is then no batch.
bool SqueezeShiftsAxesOfOneRow(const Graph& graph);

// Makes each Squeeze without axes refuse a size of 1 on the axes that are open for these inputs.
// The format would drop such an axis, and a tensor's rank cannot depend on the request.
void GuardSqueezes(Graph& graph, absl::Span<const Shape> input_shapes);

// Keeps the computed operands that the host checks after a run. It is the last pass.
absl::Status RetainCheckedOperands(Graph& graph);

// The outputs' axes that run along one of the given axes of the inputs.
std::vector<Follower> FindFollowers(const Graph& graph, absl::Span<const PortAxis> input_axes);

// Puts transpositions off for as long as the operators after them can do without, so that those
// around a channels-first model's layers cancel and only the graph's edges keep theirs.
void SinkTranspositions(Graph& graph);

// Replaces the chains of operators that exporters write for SiLU, hard swish and GELU by one each.
void RecognizeActivations(Graph& graph);

// The same for layer norm and RMS norm along the last axis, with their scale and bias.
void RecognizeNorms(Graph& graph);

// The same for two products around a softmax, with their factors, their mask and the transpositions
// that split heads. It leaves the one that joins them for SinkTranspositions to cancel.
absl::Status FuseAttention(Graph& graph);

// Makes one Dense of the three that project a tensor to the Q, K and V of an Attention.
absl::Status PackProjections(Graph& graph);

// Folds constant factors and offsets for each channel, such as batch normalisation's, into the
// weights before them.
void FoldIntoWeights(Graph& graph);

// Moves additions and one-argument functions into the Conv or Dense that feeds them.
void FuseEpilogues(Graph& graph);

// Makes operators between a dequantization and a quantization work on the stored values. Quantized
// weights of layers that stay in float are dequantized.
void FuseQuantization(Graph& graph);

// Lets a Conv read what a copy before it would: an image without its padding, a residual without
// added channels of zeros, and a picture with its channels first or before it is cut into phases.
void FuseInputs(Graph& graph);

// Where a pointwise Conv reads an image beside one stretched pixel, as after global pooling, works
// out that pixel's share once.
absl::Status SplitUniformChannels(Graph& graph);

// Moves a detector's sigmoid into DetectBoxes, which needs it only for the few scores that count.
void DeferScores(Graph& graph);

// Turns x + x * s, for a squeeze-and-excite gate s, into x * (s + 1), which is one pass over x.
absl::Status FactorGates(Graph& graph);

// Takes a wide MaxPool of stride 1 from a narrower one of the same image, as pyramid pooling has.
void CascadePools(Graph& graph);

// Moves resizing and arithmetic on one image to just before its first reader, so that the two can
// run in bands.
void PutOffLightNodes(Graph& graph);

// Makes weights and activations FP16, which rounds them. Inputs, outputs, biases, other constants,
// coordinates, recurrent layers, what feeds quantized layers and what the host reads stay FP32.
// Only grid kernels run the result.
void StoreInFp16(Graph& graph);

// Gives every output memory of its own, by copying those that are an input, a constant or another
// output under a new shape.
absl::Status SeparateOutputs(Graph& graph);

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_PASSES_H_
