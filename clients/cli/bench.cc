#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/commands.h"
#include "clients/cli/json.h"
#include "clients/cli/local.h"
#include "clients/cli/tensors.h"
#include "engine/core/status_macros.h"
#include "engine/session/model_file.h"
#include "engine/session/session.h"

namespace inferry {
namespace {

struct Sample {
  int64_t total_ns;
  Timings timings;
};

// From inputs in host memory to outputs in host memory, as in a worker.
absl::StatusOr<std::vector<Sample>> Measure(Device& device, Session& session,
                                            const BatchShape& batch, const BenchOptions& options) {
  ASSIGN_OR_RETURN(const auto plan, session.Prepare(batch));
  ASSIGN_OR_RETURN(const Mapping memory, Mapping::Anonymous(plan->memory.transfer_bytes()));
  ASSIGN_OR_RETURN(const auto transfer, TransferBuffer::Create(device, memory.bytes()));
  for (size_t i = 0; i < batch.inputs.size(); ++i) {
    Tensor input(session.signature().inputs[i].dtype,
                 StackedShape(session.signature(), batch.inputs[i], batch.items),
                 &memory.bytes()[plan->memory.inputs.tensors[i].offset]);
    FillWithNoise(input);
  }
  std::vector<Sample> samples;
  for (int run = -options.warm_up_runs; run < options.runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(const Timings timings, session.Run({plan.get()}, *transfer));
    if (run >= 0)
      samples.push_back(
          {std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count(), timings});
  }
  return samples;
}

template <typename Field>
double QuantileMs(std::vector<Sample> samples, double quantile, Field field) {
  const auto chosen =
      samples.begin() + static_cast<int>(quantile * static_cast<double>(samples.size()));
  std::ranges::nth_element(samples, chosen, {}, field);
  return static_cast<double>(std::invoke(field, *chosen)) / 1e6;
}

}  // namespace

absl::Status Bench(const BenchOptions& options, bool json) {
  ASSIGN_OR_RETURN(Model model, LoadModelFile(options.model));
  ASSIGN_OR_RETURN(const BatchShape batch, ChooseBatch(model, options.shapes));
  ASSIGN_OR_RETURN(const auto device, OpenLocalDevice(options.local));
  ASSIGN_OR_RETURN(const auto session, Session::Create(*device, std::move(model)));
  ASSIGN_OR_RETURN(const std::vector<Sample> samples, Measure(*device, *session, batch, options));

  Json report = {
      {"device", device->info().name},
      {"transfer", device->maps_transfers() ? "map" : "copy"},
      {"shapes", Json::array()},
      {"runs", options.runs},
      {"median_ms", QuantileMs(samples, 0.5, &Sample::total_ns)},
      {"min_ms", QuantileMs(samples, 0, &Sample::total_ns)},
      {"p90_ms", QuantileMs(samples, 0.9, &Sample::total_ns)},
      {"h2d_ms",
       QuantileMs(samples, 0.5, [](const Sample& sample) { return sample.timings.h2d_ns; })},
      {"compute_ms",
       QuantileMs(samples, 0.5, [](const Sample& sample) { return sample.timings.compute_ns; })},
      {"d2h_ms",
       QuantileMs(samples, 0.5, [](const Sample& sample) { return sample.timings.d2h_ns; })},
      {"programs_built", device->programs().built_from_source()}};
  for (const Shape& shape : batch.inputs)
    report["shapes"].push_back(StackedShape(session->signature(), shape, batch.items));
  if (json) {
    PrintJson(report);
    return absl::OkStatus();
  }
  for (const auto& [key, value] : report.items()) {
    const std::string text = value.is_string() ? value.get<std::string>()
                             : value.is_number_float()
                                 ? absl::StrFormat("%.3f", value.get<double>())
                                 : value.dump();
    std::cout << absl::StrFormat("%-15s %s\n", key, text);
  }
  return absl::OkStatus();
}

}  // namespace inferry
