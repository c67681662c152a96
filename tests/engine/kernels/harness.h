#ifndef INFERRY_TESTS_ENGINE_KERNELS_HARNESS_H_
#define INFERRY_TESTS_ENGINE_KERNELS_HARNESS_H_

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "engine/session/session.h"
#include "tests/support/graphs.h"

namespace inferry {

struct Target {
  const char* name;
  int lanes;
  int registers;
  int cores;
  bool is_cpu;
  KernelOptions options = {.family = Family::kWide};
  // For the grid family.
  int max_work_group_size = 256;
  uint64_t local_memory_bytes = 0;
  bool has_int64 = true;

  bool for_gpu() const { return options.family == Family::kGrid; }
  bool leaves_pieces_in_place() const { return is_cpu || for_gpu(); }
};

// More cores than the machine may have, so that work-items also run in turn. The last has none of
// the paths that need a CPU.
inline constexpr Target kCpuTargets[] = {{"Neon", 4, 32, 4, true},
                                         {"Sse", 4, 16, 2, true},
                                         {"Avx2", 8, 16, 1, true},
                                         {"Avx512", 16, 32, 3, true},
                                         {"Portable", 1, 32, 2, false}};

// The first has so many cores that sums are shared out. The last is like a Pi 3's GPU.
inline constexpr Target kGpuTargets[] = {
    {"Card", 1, 32, 40, false, {.family = Family::kGrid}, 1024, 32 << 10},
    {"Images", 1, 32, 1, false, {.family = Family::kGrid, .storage = StorageKind::kImage}},
    {"Tiny", 1, 32, 1, false, {.family = Family::kGrid}, 12, 0, false}};

inline std::string NameOfTarget(const testing::TestParamInfo<Target>& info) {
  return info.param.name;
}

// Tests kernels against their operators' references, once for each kind of device.
class Kernels : public testing::TestWithParam<Target> {
 protected:
  Kernels();

  // Runs three items, with guard bytes in all memory that is not an input, and compares the
  // outputs: reals to 1e-5, quantized values to one step, the rest exactly. The middle item's first
  // input starts with `first_values`. A target with images also gets its inputs and outputs in
  // them. One without 64-bit integers may refuse a graph that has some.
  void ExpectMatchesReference(const Graph& graph, const std::vector<float>& first_values = {},
                              const std::vector<Shape>& shapes_if_open = {});

  void CheckConv(const Shape& input, int64_t channels, const Window& window, int64_t groups = 1,
                 const Epilogue& epilogue = {});

  template <typename Op>
  void Check(const Op& op, const std::vector<Shape>& shapes,
             const std::vector<float>& first_values = {}) {
    CheckTyped(op, shapes, {}, {}, first_values);
  }

  template <typename Op>
  void CheckTyped(const Op& op, const std::vector<Shape>& shapes, const ElementType& input,
                  const ElementType& output, const std::vector<float>& first_values = {}) {
    SCOPED_TRACE(
        absl::StrCat(op.name(), " from ", NameOf(input.dtype), " to ", NameOf(output.dtype)));
    GraphBuilder b;
    std::vector<ValueId> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(b.Input(shape, input));
    ExpectMatchesReference(b.Finish({b.Add(op, inputs, {output})}), first_values);
  }

  int64_t Pick(const std::vector<int64_t>& choices) { return choices[random_() % choices.size()]; }

  // These hold for later checks. Byte products are emulated on a CPU without them.
  void UseItems(int items) { items_ = items; }
  void UseTuning(Tuning tuning) { tuning_ = std::move(tuning); }
  void UseByteProducts(bool enabled);
  void UseSeparateAdders();
  // Floats are then compared to 1e-2 of the largest, since the reference does not round.
  void UseFp16() { precision_ = Precision::kFp16; }

  Device& device() { return *device_; }
  Model Prepare(const Graph& graph) const;

  // Of the last check.
  struct Planned {
    std::vector<std::string> launches;  // Each one's operators, with spaces between.
    int banded_values = 0;
    int values_in_images = 0;
    int most_candidates = 0;
  };
  const Planned& planned() const { return planned_; }

 private:
  void NotePlan(const Session& session, const ExecutionPlan& plan);

  std::unique_ptr<Device> device_;
  Buffer placeholder_;
  bool has_separate_adders_ = false;
  int items_ = 3;
  Precision precision_ = Precision::kFp32;
  Tuning tuning_;
  Planned planned_;
  std::mt19937 random_{1};
};

// For what the wide family lacks, such as halves.
class GpuKernels : public Kernels {};

}  // namespace inferry

#endif  // INFERRY_TESTS_ENGINE_KERNELS_HARNESS_H_
