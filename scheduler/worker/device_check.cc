#include "scheduler/worker/device_check.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/tensor/noise.h"
#include "engine/tuning/checked_session.h"
#include "engine/tuning/profile.h"
#include "engine/tuning/verify.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/worker/check_model.h"

namespace inferry {
namespace {

constexpr int kMostRuns = 15;
constexpr int64_t kMostTimingNs = 1'000'000'000;
constexpr int64_t kItemsForGpus = 8;  // One item would leave most of a GPU idle.
constexpr size_t kTransferBytes = size_t{16} << 20;

// Calls `run` at least once, and then while there is time.
absl::Status Repeat(absl::FunctionRef<absl::Status()> run) {
  const int64_t deadline = NowNs() + kMostTimingNs;
  for (int runs = 0; runs == 0 || (runs < kMostRuns && NowNs() < deadline); ++runs)
    RETURN_IF_ERROR(run());
  return absl::OkStatus();
}

// Records each layer's worst step. Returns whether all are within tolerance.
absl::StatusOr<bool> CheckLayers(Device& device, const CheckModel& check, worker::Reply& reply) {
  ASSIGN_OR_RETURN(const BatchShape batch, SampleBatch(check.model));
  ASSIGN_OR_RETURN(const std::vector<LayerResult> steps,
                   VerifyLayers(device, check.model, NoiseFor(check.model.signature, batch)));
  for (const std::string& name : check.layers) reply.add_layers()->set_name(name);
  for (const LayerResult& step : steps) {
    const int place = check.LayerOf(step.output.name);
    if (place < 0 && step.difference.ok()) continue;
    worker::LayerCheck& layer = place < 0 ? *reply.add_layers() : *reply.mutable_layers(place);
    if (place < 0) layer.set_name(step.op);
    if (layer.error() > layer.tolerance() ||
        (step.difference.ok() && step.difference.error < layer.error()))
      continue;
    layer.set_error(step.difference.error);
    layer.set_tolerance(step.difference.tolerance);
  }
  return std::ranges::all_of(steps, [](const LayerResult& step) { return step.difference.ok(); });
}

absl::Status TimeLayers(Device& device, const CheckModel& check, worker::Reply& reply) {
  // No row tiles: they can fuse neighbouring layers into one launch, which is timed as one.
  ASSIGN_OR_RETURN(const auto session,
                   CreateCheckedSession(device, check.model, {.cache_percent = 0}));
  reply.set_kernels(session->DescribeKernels());
  WriteWarnings(session->warnings(), reply);
  const bool is_gpu = !device.info().is_cpu && !device.info().is_software_rasteriser;
  BatchShape batch{.items = is_gpu && session->signature().batched ? kItemsForGpus : 1};
  for (const TensorSpec& spec : session->signature().inputs) batch.inputs.push_back(spec.shape);
  ASSIGN_OR_RETURN(Rehearsal rehearsal, Rehearsal::Create(device, *session, batch));
  RETURN_IF_ERROR(rehearsal.Run().status());

  const ExecutionPlan& plan = rehearsal.plan();
  std::vector<std::vector<int64_t>> times(plan.launches.size());
  RETURN_IF_ERROR(Repeat([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<int64_t> ns, rehearsal.TimeLaunches());
    for (size_t i = 0; i < ns.size(); ++i) times[i].push_back(ns[i]);
    return absl::OkStatus();
  }));
  const Graph& graph = session->graph();
  for (size_t i = 0; i < times.size(); ++i) {
    const ExecutionPlan::Launch& launch = plan.launches[i];
    const std::string& tensor = graph.values[graph.nodes[launch.nodes.back()].outputs[0]].name;
    if (!CheckModel::IsLayersOwn(tensor)) continue;
    worker::LayerCheck& layer = *reply.mutable_layers(check.LayerOf(tensor));
    layer.set_ns(layer.ns() + Quantile(times[i], 0.5) / batch.items);
    layer.set_multiply_adds(layer.multiply_adds() +
                            WorkOf(graph, plan.memory, launch).multiply_adds / batch.items);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReportOnKernels(Device& device, const KernelOptions& kernels, worker::Reply& reply) {
  ASSIGN_OR_RETURN(const CheckModel check, CheckModel::Create(kernels));
  ASSIGN_OR_RETURN(const bool is_right, CheckLayers(device, check, reply));
  absl::Status timing = TimeLayers(device, check, reply);
  if (timing.ok() || is_right) return timing;
  // Reporting the wrong layers is more useful than the refusal that they cause.
  WriteWarnings({std::string(timing.message())}, reply);
  return absl::OkStatus();
}

absl::Status TimeTransfers(Device& device, worker::TransferCheck& result) {
  const size_t bytes = std::min(kTransferBytes, device.max_buffer_bytes() / 2);
  ASSIGN_OR_RETURN(const Mapping memory, Mapping::Anonymous(2 * bytes));
  ASSIGN_OR_RETURN(const auto transfer, TransferBuffer::Create(device, memory.bytes()));
  Tensor sent(DType::kUint8, {static_cast<int64_t>(bytes)}, memory.bytes().data());
  FillWithNoise(sent);
  const auto echo = [&] {
    return ClStatus(clEnqueueCopyBuffer(device.queue(), transfer->get(), transfer->get(), 0, bytes,
                                        bytes, 0, nullptr, nullptr),
                    "clEnqueueCopyBuffer");
  };
  std::vector<int64_t> uploads;
  std::vector<int64_t> downloads;
  RETURN_IF_ERROR(Repeat([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Timings timings, transfer->RoundTrip(bytes, 2 * bytes, echo));
    uploads.push_back(timings.h2d_ns);
    downloads.push_back(timings.d2h_ns);
    return absl::OkStatus();
  }));
  if (!std::ranges::equal(sent.bytes(), memory.bytes().subspan(bytes, bytes)))
    return absl::DataLossError(absl::StrCat(bytes, " bytes came back from the device changed"));
  const auto rate = [&](const std::vector<int64_t>& ns) {
    return 1e9 * static_cast<double>(bytes) / std::max(static_cast<double>(Quantile(ns, 0.5)), 1.0);
  };
  result.set_h2d_bytes_per_second(rate(uploads));
  result.set_d2h_bytes_per_second(rate(downloads));
  result.set_is_pinned(transfer->is_pinned());
  result.set_has_event_times(device.has_event_times());
  return absl::OkStatus();
}

}  // namespace inferry
