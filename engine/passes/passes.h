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

// Unless it says otherwise, a pass preserves the graph's outputs up to rounding.

// Makes the named tensors the outputs. Any tensor that the file's operators read or write will do.
absl::Status SelectOutputs(Graph& graph, absl::Span<const std::string> names);

// Drops the nodes that no output needs, and the data of constants that nothing reads.
void RemoveDeadNodes(Graph& graph);

// Drops unreferenced values, which every plan would copy. Ids change.
void RemoveUnusedValues(Graph& graph);

// Replaces nodes whose inputs are all constant by their results.
void FoldConstants(Graph& graph);

// The same for the reshapes that passes have added, since an alias needs memory that a node writes.
void FoldAliasesOfConstants(Graph& graph);

// Narrows the inputs to these shapes, and folds what becomes constant.
absl::Status Specialize(Graph& graph, absl::Span<const Shape> input_shapes);

// Moves the nodes between a graph's dynamic operators into graphs of their own, which it appends to
// `segments`, and leaves a Segment node for each. It does the same inside branches and loops. Nodes
// that cost less than a launch stay, for the interpreter.
absl::Status Partition(Graph& graph, std::vector<Graph>& segments);

// Decides whether the first axis of the inputs and outputs is a batch, meaning that rows are
// independent. Returns the rows that the graph computes at a time (1 for a dynamic axis), or 0 if
// there is no batch.
int64_t FindBatchRows(const Graph& graph);

// Infers each output's ValueKind from the operators before it. Needs an unfused graph.
std::vector<ValueKind> InferOutputKinds(const Graph& graph);

// Whether a Squeeze without axes would drop a dynamic first axis of size 1, and so shift the axes
// of later operators. That axis is then not a batch.
bool SqueezeShiftsAxesOfOneRow(const Graph& graph);

// Makes each Squeeze without axes refuse size 1 in the dimensions that are dynamic for these
// inputs. The format would drop such an axis, but a tensor's rank cannot depend on the request.
void GuardSqueezes(Graph& graph, absl::Span<const Shape> input_shapes);

// Keeps alive the computed operands that the host checks after a run. Must run last.
absl::Status RetainCheckedOperands(Graph& graph);

// The output axes that track one of the given input axes.
std::vector<Follower> FindFollowers(const Graph& graph, absl::Span<const PortAxis> input_axes);

// Moves transpositions as late as possible, so that those around a channels-first model's layers
// cancel and only those at the graph's edges remain.
void SinkTranspositions(Graph& graph);

// Gives each of a few FP32 expressions one spelling, so that patterns need to know only that. A
// constant comes second in a sum or a product, and small powers have their own functions.
void CanonicalizeArithmetic(Graph& graph);

// Drops the reshapes, broadcasts and pads that change nothing, and the shape arithmetic of reshapes
// that only split or join their last axes. It may tie input axes that the file gives one name.
absl::Status SimplifyReshapes(Graph& graph);

// Drops the reshapes around a Dense that a file writes as a product of two matrices.
absl::Status UnflattenDenseLayers(Graph& graph);

// Replaces the chains of operators that exporters write for SiLU, hard swish and GELU by one each.
void RecognizeActivations(Graph& graph);

// The same for layer norm and RMS norm along the last axis, with their scale and bias.
void RecognizeNorms(Graph& graph);

// The same for attention: two matrix products around a softmax, with their scales, their mask, and
// the views that split and repeat heads. It leaves the head-joining transposition for
// SinkTranspositions to cancel.
absl::Status FuseAttention(Graph& graph);

// Merges the Dense layers that project one tensor to an Attention's V, and to its Q or K.
absl::Status PackProjections(Graph& graph);

// Folds constant per-channel factors and offsets, such as batch normalisation's, into the preceding
// weights, and merges parallel linear branches.
void FoldIntoWeights(Graph& graph);

// Moves additions and one-argument functions into the Conv or Dense that feeds them.
void FuseEpilogues(Graph& graph);

// Turns dequantize-operator-quantize (QDQ) patterns into quantized operators.
void FuseQuantization(Graph& graph);

// Gives each FP32 Dense 8-bit weights with a scale for each channel, and quantizes its input row by
// row. This rounds.
absl::Status QuantizeDenseLayers(Graph& graph);

// Replaces each DynamicQuantize by operators that have kernels. With `keeps_integers`, the layers
// after it become DynamicLayers where they can, and weights stay quantized in blocks. All other
// weights of FP32 layers are dequantized.
absl::Status LowerDynamicQuantization(Graph& graph, bool keeps_integers);

// Fuses a copy into the Conv that reads it: spatial padding, a residual's zero-padded channels, and
// a stem input's transposition to channels-last or space-to-depth slicing (YOLO's "focus").
void FuseInputs(Graph& graph);

// Where a pointwise Conv reads an image concatenated with one broadcast pixel, as after global
// pooling, computes that pixel's contribution once.
absl::Status SplitUniformChannels(Graph& graph);

// Moves a detector's sigmoid into DetectBoxes, which applies it only to scores that pass.
void DeferScores(Graph& graph);

// Turns x + x * s, for a squeeze-and-excite gate s, into x * (s + 1), which is one pass over x.
absl::Status FactorGates(Graph& graph);

// Merges a per-channel scale, its offset and a clamp into one pass, as for a batch normalisation
// that follows no weights. Repeats the constants of a few channels along the row, so that they fill
// vectors.
void FuseArithmetic(Graph& graph);

// Computes a large stride-1 MaxPool from a smaller one of the same image, as in pyramid pooling.
void CascadePools(Graph& graph);

// Moves resizing and arithmetic on one image to just before its first reader, so that the two can
// join a fused group.
void DelayLightNodes(Graph& graph);

// Makes weights and activations FP16, which rounds them. Inputs, outputs, biases, other constants,
// coordinates, recurrent layers, what feeds quantized layers and what the host reads stay FP32. GPU
// backend only.
void StoreInFp16(Graph& graph);

// Gives every output its own memory, by copying those that alias an input, a constant or another
// output.
absl::Status SeparateOutputs(Graph& graph);

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_PASSES_H_
