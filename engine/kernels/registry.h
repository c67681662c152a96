#ifndef INFERRY_ENGINE_KERNELS_REGISTRY_H_
#define INFERRY_ENGINE_KERNELS_REGISTRY_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernel.h"

namespace inferry {

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// Builds the programs and packs the weights of a node whose operator runs on the device.
KernelOr CreateKernel(Device& device, const Graph& graph, const Node& node);

// Each is defined beside its .cl file, and gives null for a node that it does not suit.
KernelOr CreateDepthwiseKernel(Device& device, const Graph& graph, const Node& node);
KernelOr CreateConvKernel(Device& device, const Graph& graph, const Node& node);
KernelOr CreateElementwiseKernel(Device& device, const Graph& graph, const Node& node);
KernelOr CreatePoolKernel(Device& device, const Graph& graph, const Node& node);
KernelOr CreateReduceKernel(Device& device, const Graph& graph, const Node& node);
KernelOr CreateConcatKernel(Device& device, const Graph& graph, const Node& node);
KernelOr CreateSoftmaxKernel(Device& device, const Graph& graph, const Node& node);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_REGISTRY_H_
