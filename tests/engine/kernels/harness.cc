#include "tests/engine/kernels/harness.h"

#include <algorithm>
#include <string>

#include "engine/graph/interpreter.h"
#include "engine/ops/elementwise.h"
#include "engine/tuning/verify.h"

namespace inferry {
namespace {

// A model's own inputs and outputs are never images, so this puts a copy between them and it.
void CopyAtTheEdges(Graph& graph) {
  const auto copy = std::make_shared<Elementwise>(kIdentity);
  const auto suits_images = [&](ValueId id) {
    const Value& value = graph.values[id];
    return Rank(value.shape) == 4 && (value.dtype == DType::kFloat32 || value.type().is_8_bit());
  };
  for (Port& port : graph.inputs) {
    if (!suits_images(port.value)) continue;
    const ValueId inner = std::exchange(port.value, graph.AddValue(graph.values[port.value]));
    graph.nodes.insert(graph.nodes.begin(), {copy, {port.value}, {inner}});
  }
  for (Port& port : graph.outputs) {
    if (!suits_images(port.value)) continue;
    const ValueId inner = std::exchange(port.value, graph.AddValue(graph.values[port.value]));
    graph.nodes.push_back({copy, {inner}, {port.value}});
  }
}

bool HasWideIntegers(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const Value& value) {
    return value.dtype == DType::kInt64 || value.dtype == DType::kUint64;
  });
}

// Oclgrind does not count what the host writes to memory that is mapped for reading too.
void DeclareWritten(const Device& device, const TransferBuffer& transfer) {
  void* data = clEnqueueMapBuffer(device.queue(), transfer.get(), CL_TRUE, CL_MAP_WRITE, 0,
                                  transfer.memory().size(), 0, nullptr, nullptr, nullptr);
  EXPECT_EQ(clEnqueueUnmapMemObject(device.queue(), transfer.get(), data, 0, nullptr, nullptr),
            CL_SUCCESS);
}

// As a float it is a NaN, so reading it shows too.
constexpr std::byte kGuard{0xff};

}  // namespace

Kernels::Kernels() { UseByteProducts(false); }

void Kernels::UseByteProducts(bool enabled) {
  FoundDevice found = TestDevice();
  found.info.has_byte_products = enabled;
  found.info.has_separate_adders = has_separate_adders_;
  found.info.core_cache_bytes = 512 << 10;
  found.info.native_float_lanes = GetParam().lanes;
  found.info.vector_registers = GetParam().registers;
  found.info.compute_units = GetParam().cores;
  if (found.info.is_cpu) found.info.vendor_id = 0;  // Or the host's maker would choose the tiles.
  found.info.is_cpu &= GetParam().is_cpu;
  found.info.max_work_group_size =
      std::min(found.info.max_work_group_size, GetParam().max_work_group_size);
  // A real card keeps its own, and so runs the tiles that it would serve with.
  if (found.info.local_memory_bytes == 0 || GetParam().local_memory_bytes == 0)
    found.info.local_memory_bytes = GetParam().local_memory_bytes;
  found.info.has_int64 &= GetParam().has_int64;
  placeholder_ = Buffer();
  device_ = OpenTestDevice(found, TransferMode::kMap);
}

void Kernels::UseSeparateAdders() {
  has_separate_adders_ = true;
  UseByteProducts(false);
}

Model Kernels::Prepare(const Graph& graph) const {
  KernelOptions options = GetParam().options;
  options.precision = precision_;
  Model model = Must(PrepareModel(graph, {.allow_batching = false, .kernels = options}));
  if (options.storage == StorageKind::kImage) CopyAtTheEdges(model.graph);
  return model;
}

void Kernels::NotePlan(const Session& session, const ExecutionPlan& plan) {
  planned_ = {};
  for (const ExecutionPlan::Launch& launch : plan.launches) {
    if (GetParam().options.storage == StorageKind::kImage &&
        session.graph().nodes[launch.nodes[0]].op->name() == kIdentity.name)
      continue;
    std::string& names = planned_.launches.emplace_back();
    for (const int node : launch.nodes)
      absl::StrAppend(&names, names.empty() ? "" : " ", session.graph().nodes[node].op->name());
  }
  planned_.banded_values = static_cast<int>(
      std::ranges::count(plan.memory.locations, Location::Space::kRowTile, &Location::space));
  planned_.values_in_images = static_cast<int>(plan.memory.images.places.size());
  for (const int candidates : session.candidates())
    planned_.most_candidates = std::max(planned_.most_candidates, candidates);
}

void Kernels::ExpectMatchesReference(const Graph& graph, const std::vector<float>& first_values,
                                     const std::vector<Shape>& shapes_if_open) {
  // Oclgrind would take a new buffer to be written wherever an old one was, and nowhere else.
  const bool is_simulated = IsSimulated(device_->info());
  if (is_simulated) {
    UseByteProducts(device_->info().has_byte_products);
    placeholder_ = Must(device_->Allocate(1));  // Where the one was that opening the device takes.
  }
  auto created = Session::Create(*device_, Prepare(graph), tuning_);
  if (!created.ok() && !GetParam().has_int64 && HasWideIntegers(graph)) {
    EXPECT_THAT(std::string(created.status().message()), testing::HasSubstr("no 64-bit integers"));
    return;
  }
  const auto session = Must(std::move(created));
  const ExecutionPlan& plan = *Must(
      session->Prepare({items_, shapes_if_open.empty() ? graph.InputShapes() : shapes_if_open}));
  NotePlan(*session, plan);
  const Mapping mapping = Must(Mapping::Anonymous(plan.memory.transfer_bytes() + 4096));
  const auto transfer = Must(TransferBuffer::Create(*device_, mapping.bytes()));
  std::ranges::fill(mapping.bytes(), kGuard);
  const auto item_of = [&](const BatchLayout::Entry& entry, DType dtype, const Shape& shape,
                           int item) {
    return Tensor(dtype, shape, &mapping.bytes()[entry.offset + item * entry.item_bytes]);
  };

  std::vector<std::vector<Tensor>> inputs(items_);
  for (int item = 0; item < items_; ++item) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const ElementType type = graph.values[graph.inputs[i].value].type();
      Tensor& input = inputs[item].emplace_back(
          item_of(plan.memory.inputs.tensors[i], type.dtype, plan.batch.inputs[i], item));
      std::ranges::copy(RandomTensor(input.shape(), random_, type).bytes(),
                        input.mutable_bytes().begin());
    }
  }
  std::ranges::copy(first_values, inputs[items_ / 2][0].mutable_values<float>().begin());
  const std::string before(AsChars(mapping.bytes()));
  if (is_simulated) DeclareWritten(*device_, *transfer);
  Must(session->Run({&plan}, *transfer));

  for (int item = 0; item < items_; ++item) {
    SCOPED_TRACE(absl::StrCat("input ", ToString(plan.batch.inputs[0]), ", item ", item));
    const std::vector<Tensor> expected = Must(Interpret(graph, inputs[item]));
    for (size_t i = 0; i < expected.size(); ++i) {
      const ElementType type = graph.values[graph.outputs[i].value].type();
      Tensor output =
          item_of(plan.memory.outputs.tensors[i], type.dtype, plan.memory.output_shapes[i], item);
      if (precision_ == Precision::kFp16) {
        EXPECT_LE(Compare(output, expected[i], type).error, 1e-2);
      } else if (type.dtype == DType::kFloat32) {
        EXPECT_TRUE(IsClose(output, expected[i]));
      } else {
        EXPECT_LE(Compare(output, expected[i], type).error, type.is_quantized() ? 1 : 0);
      }
      std::ranges::fill(output.mutable_bytes(), kGuard);
    }
  }
  EXPECT_TRUE(AsChars(mapping.bytes()) == before) << "bytes outside the output have changed";
}

void Kernels::CheckConv(const Shape& input, int64_t channels, const Window& window, int64_t groups,
                        const Epilogue& epilogue) {
  SCOPED_TRACE(absl::StrCat("window ", window.y.size, "x", window.x.size, ", groups ", groups));
  GraphBuilder b;
  ExpectMatchesReference(b.Finish({b.AddConv(b.Input(input), channels, window, groups, epilogue)}));
}

INSTANTIATE_TEST_SUITE_P(Wide, Kernels, testing::ValuesIn(kCpuTargets), NameOfTarget);
INSTANTIATE_TEST_SUITE_P(Grid, GpuKernels, testing::ValuesIn(kGpuTargets), NameOfTarget);
INSTANTIATE_TEST_SUITE_P(Grid, Kernels, testing::ValuesIn(kGpuTargets), NameOfTarget);

}  // namespace inferry
