#include "engine/session/session.h"

#include <filesystem>
#include <string>
#include <vector>

#include "engine/graph/interpreter.h"
#include "engine/ops/detection.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/tuning/checked_session.h"
#include "tests/support/graphs.h"
#include "tests/support/stand_ins.h"

// Stand-ins for drivers with poor profiling. They take the place of the ICD loader's functions.
namespace {
enum class Profiling { kFloat, kRefused, kConstant };
Profiling profiling = Profiling::kFloat;
}  // namespace

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int* errcode_ret) {
  if (profiling == Profiling::kRefused && (properties & CL_QUEUE_PROFILING_ENABLE) != 0) {
    *errcode_ret = CL_INVALID_QUEUE_PROPERTIES;
    return nullptr;
  }
  return inferry::Real(clCreateCommandQueue, "clCreateCommandQueue")(context, device, properties,
                                                                     errcode_ret);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info param_name,
                               size_t param_value_size, void* param_value,
                               size_t* param_value_size_ret) {
  if (profiling == Profiling::kConstant) {
    *static_cast<cl_ulong*>(param_value) = param_name - CL_PROFILING_COMMAND_QUEUED;
    return CL_SUCCESS;
  }
  return inferry::Real(clGetEventProfilingInfo, "clGetEventProfilingInfo")(
      event, param_name, param_value_size, param_value, param_value_size_ret);
}

namespace inferry {
namespace {

// Open height and width, with three tensors alive at once.
Graph SmallNetwork() {
  GraphBuilder b;
  const ValueId first =
      b.AddConv(b.Input({kDynamic, kDynamic, kDynamic, 3}), 16, Square(3, 2), 1, {{0, 6}});
  const ValueId second = b.AddConv(b.AddConv(first, 16, Square(3), 16), 16);
  return b.Finish({b.Add(Elementwise(kSubtract), {first, second})});
}

void ExpectRight(Session& session, const Graph& graph, const Shape& shape) {
  std::mt19937 random(1);
  const Tensor input = RandomTensor(shape, random);
  const Session::Result result = Must(session.Run({{"v0", input}}));
  EXPECT_TRUE(IsClose(result.outputs[0].tensor, Must(Interpret(graph, {input}))[0]));
}

std::unique_ptr<Session> Compile(Device& device, const Graph& graph,
                                 const ModelOptions& options = {}) {
  return Must(CreateCheckedSession(device, Must(PrepareModel(graph, options))));
}

// Without bands, whose number depends on the size, every tensor is in the arena.
std::unique_ptr<Session> CompileLayerByLayer(Device& device, const Graph& graph) {
  return Must(Session::Create(device, Must(PrepareModel(graph)), {.cache_percent = 0}));
}

TEST(Session, BothTransferModesAreRightAsBatchesGrowAndShrink) {
  for (const TransferMode mode : {TransferMode::kMap, TransferMode::kCopy}) {
    const auto device = OpenTestDevice(TestDevice(), mode);
    EXPECT_EQ(device->maps_transfers(), mode == TransferMode::kMap);
    const auto session = Compile(*device, SmallNetwork());
    for (const Shape& shape : {Shape{1, 8, 9, 3}, {5, 31, 20, 3}, {2, 1, 1, 3}, {1, 8, 9, 3}})
      ExpectRight(*session, SmallNetwork(), shape);
  }
}

TEST(Session, NewShapesBuildNoProgramAndAWarmRunAllocatesNothing) {
  const TemporaryFolder cache;
  const auto device = Must(Device::Open(TestDevice(), {cache.path(), TransferMode::kCopy}));
  const auto session = Compile(*device, SmallNetwork());
  for (const int64_t size : {40, 17, 8}) ExpectRight(*session, SmallNetwork(), {1, size, size, 3});
  EXPECT_EQ(device->programs().built_from_source(), 1);
  const int64_t allocations = device->allocation_count();
  for (const int64_t size : {17, 40, 8}) ExpectRight(*session, SmallNetwork(), {1, size, size, 3});
  EXPECT_EQ(device->allocation_count(), allocations);
}

TEST(Session, PlansAreBoundedAndMemoryIsReturned) {
  const auto device = OpenTestDevice();
  auto session = CompileLayerByLayer(*device, SmallNetwork());
  const auto bytes_after_widths = [&](int64_t first, int64_t end) {
    for (int64_t width = first; width < end; ++width)
      Must(session->Prepare({1, {{1, 4, width, 3}}}));
    return device->allocated_bytes();
  };
  const uint64_t full = bytes_after_widths(1, 100);
  EXPECT_EQ(bytes_after_widths(100, 500), full);
  session.reset();
  EXPECT_EQ(device->allocated_bytes(), 0);
}

TEST(Session, ProgramsComeFromDiskUnlessTheFileIsDamaged) {
  const TemporaryFolder cache;
  const auto programs_built = [&] {
    const auto device = Must(Device::Open(TestDevice(), {cache.path()}));
    ExpectRight(*Compile(*device, SmallNetwork()), SmallNetwork(), {1, 6, 6, 3});
    return device->programs().built_from_source();
  };
  EXPECT_EQ(programs_built(), 1);
  EXPECT_EQ(programs_built(), 0);
  for (const auto& file : std::filesystem::directory_iterator(cache.path() / "programs"))
    std::filesystem::resize_file(file, file.file_size() / 2);
  EXPECT_EQ(programs_built(), 1);
  EXPECT_EQ(programs_built(), 0);
}

TEST(Session, FetchesATensorThatFusionWouldRemove) {
  GraphBuilder b;
  const ValueId inner = b.AddConv(b.Input({1, 4, 4, 3}), 5);
  const Graph graph = b.Finish({b.Add(Elementwise(kLogistic), {inner})});
  const auto device = OpenTestDevice();
  const auto session =
      Compile(*device, graph, {.fetch = {graph.values[inner].name, graph.outputs[0].name}});
  ExpectRight(*session, b.Finish({inner}), {1, 4, 4, 3});
  EXPECT_TRUE(FailsWith(PrepareModel(graph, {.fetch = {"nothing"}}), absl::StatusCode::kNotFound,
                        "no tensor \"nothing\""));
}

TEST(Session, KernelsCanFollowAStepOnTheHost) {
  GraphBuilder b;
  const ValueId codes = b.Add(Reshape({1, 12, 4}), {b.AddConv(b.Input({1, 3, 4, 3}), 4)});
  const DetectBoxes detect({.max_detections = 5, .classes = 4, .iou_threshold = 0.5});
  const Graph graph =
      b.Finish({b.Add(Elementwise(kTanh), {b.Add(detect, {codes, codes, b.Constant({12, 4})})})});
  for (const TransferMode mode : {TransferMode::kMap, TransferMode::kCopy}) {
    const auto device = OpenTestDevice(TestDevice(), mode);
    ExpectRight(*Compile(*device, graph), graph, {1, 3, 4, 3});
  }
}

TEST(Session, ThePartsOfABatchLieOneAfterAnotherAlsoForStepsOnTheHost) {
  GraphBuilder b;
  const ValueId codes = b.Input({1, kDynamic, 4});
  const DetectBoxes detect({.max_detections = 5, .classes = 4, .iou_threshold = 0.5});
  const ValueId lines = b.Add(Elementwise(kTanh), {codes});
  const Graph graph = b.Finish({lines, b.Add(detect, {b.Add(Slice(1, {0, 3}), {lines}),
                                                      b.Input({1, 3, 4}), b.Constant({3, 4})})});
  for (const TransferMode mode : {TransferMode::kMap, TransferMode::kCopy}) {
    const auto device = OpenTestDevice(TestDevice(), mode);
    const auto session = Compile(*device, graph);
    const auto first = Must(session->Prepare({1, {{1, 50, 4}, {1, 3, 4}}}));
    const auto second = Must(session->Prepare({1, {{1, 7, 4}, {1, 3, 4}}}));
    const std::vector parts = {first.get(), second.get()};
    const Mapping memory = Must(Mapping::Anonymous(TransferBytes(parts)));
    const auto transfer = Must(TransferBuffer::Create(*device, memory.bytes()));
    std::byte* next = memory.bytes().data();
    const auto take = [&](const Shape& shape) {
      const size_t bytes = RoundUp(ByteCount(DType::kFloat32, shape), kTensorAlignment);
      return Tensor(DType::kFloat32, shape, std::exchange(next, next + bytes + kBufferSlack));
    };
    std::mt19937 random(1);
    std::vector<Tensor> expected;
    for (const ExecutionPlan* part : parts) {
      std::vector<Tensor> inputs;
      for (const Shape& shape : part->batch.inputs) {
        std::ranges::copy(RandomTensor(shape, random).bytes(),
                          inputs.emplace_back(take(shape)).mutable_bytes().begin());
      }
      std::ranges::copy(Must(Interpret(graph, inputs)), std::back_inserter(expected));
    }
    Must(session->Run(parts, *transfer));
    for (const Tensor& wanted : expected) EXPECT_TRUE(IsClose(take(wanted.shape()), wanted));
  }
}

TEST(Session, SplitsItsMemoryWhereBuffersAreSmall) {
  FoundDevice found = TestDevice();
  found.info.max_buffer_bytes = 50000;  // Room for one tensor of 20 x 20 x 16, not for two.
  const auto device = OpenTestDevice(found);
  const auto session = CompileLayerByLayer(*device, SmallNetwork());
  EXPECT_EQ(Must(session->Prepare({1, {{1, 40, 40, 3}}}))->memory.arena.buffer_bytes.size(), 3);
  ExpectRight(*session, SmallNetwork(), {1, 40, 40, 3});
  EXPECT_TRUE(FailsWith(session->Prepare({1, {{1, 80, 80, 3}}}),
                        absl::StatusCode::kResourceExhausted, "at most 50000"));
}

TEST(Session, RecoversFromABatchThatTheDeviceCannotHold) {
  FoundDevice found = TestDevice();
  found.info.memory_bytes = 1000000;
  const auto device = OpenTestDevice(found, TransferMode::kMap);
  const auto session = CompileLayerByLayer(*device, SmallNetwork());
  EXPECT_TRUE(FailsWith(session->Run({{"v0", Tensor(DType::kFloat32, {1, 400, 400, 3})}}),
                        absl::StatusCode::kResourceExhausted, "1000000 bytes"));
  ExpectRight(*session, SmallNetwork(), {1, 9, 9, 3});
}

TEST(Session, TimesComeFromTheHostWhereEventsHaveNone) {
  for (const Profiling kind : {Profiling::kRefused, Profiling::kConstant, Profiling::kFloat}) {
    profiling = kind;
    const auto device = OpenTestDevice(TestDevice(), TransferMode::kCopy);
    EXPECT_EQ(device->has_event_times(), kind == Profiling::kFloat);
    const Timings timings = Must(Compile(*device, SmallNetwork())
                                     ->Run({{"v0", Tensor(DType::kFloat32, {1, 400, 400, 3})}}))
                                .timings;
    // The constant times differ by 1 ns; nothing moves megabytes in a microsecond.
    EXPECT_GT(timings.h2d_ns, 1000);
    EXPECT_GT(timings.compute_ns, 1000);
    EXPECT_GT(timings.d2h_ns, 1000);
  }
}

}  // namespace
}  // namespace inferry
