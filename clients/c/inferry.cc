#include "clients/c/inferry.h"

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/device_choice.h"
#include "engine/core/kernel_option_names.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/opencl/device.h"
#include "engine/opencl/platform.h"
#include "engine/session/model_file.h"
#include "engine/session/session.h"

struct inferry_options {
  std::string device;
  inferry::KernelOptions kernels;
  std::optional<std::filesystem::path> cache_directory;
  std::vector<std::string> fetch;
};

struct inferry_devices {
  std::vector<inferry::FoundDevice> items;
};

struct inferry_tensor {
  std::string name;
  inferry::ElementType type;
  inferry::Shape shape;
  std::optional<inferry::Tensor> elements;
};

struct inferry_tensors {
  std::vector<inferry_tensor> items;
};

struct inferry_session {
  inferry_tensors inputs;
  inferry_tensors outputs;
  std::mutex running;
  std::unique_ptr<inferry::Device> device;  // Its own, so that sessions share no queue.
  std::unique_ptr<inferry::Session> engine;
};

struct inferry_feeds {
  std::vector<inferry::NamedTensor> items;
};

struct inferry_result {
  inferry_tensors outputs;
  inferry::Timings timings;
};

namespace inferry {
namespace {

static_assert(INFERRY_OPEN == kOpen);

// The public numbers are fixed, and DType's are not.
constexpr std::pair<inferry_type, DType> kTypes[] = {
    {INFERRY_FLOAT32, DType::kFloat32}, {INFERRY_FLOAT16, DType::kFloat16},
    {INFERRY_FLOAT64, DType::kFloat64}, {INFERRY_INT8, DType::kInt8},
    {INFERRY_INT16, DType::kInt16},     {INFERRY_INT32, DType::kInt32},
    {INFERRY_INT64, DType::kInt64},     {INFERRY_UINT8, DType::kUint8},
    {INFERRY_UINT16, DType::kUint16},   {INFERRY_UINT32, DType::kUint32},
    {INFERRY_UINT64, DType::kUint64},   {INFERRY_BOOL, DType::kBool}};

absl::StatusOr<DType> ToDType(inferry_type type) {
  for (const auto& [number, dtype] : kTypes) {
    if (number == type) return dtype;
  }
  return InvalidArgument(type, " is not an inferry_type");
}

inferry_type FromDType(DType type) {
  for (const auto& [number, dtype] : kTypes) {
    if (dtype == type) return number;
  }
  return 0;
}

inferry_status CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return INFERRY_INVALID_ARGUMENT;
    case absl::StatusCode::kNotFound:
      return INFERRY_NOT_FOUND;
    case absl::StatusCode::kUnimplemented:
      return INFERRY_UNSUPPORTED;
    case absl::StatusCode::kResourceExhausted:
      return INFERRY_RESOURCE_EXHAUSTED;
    default:
      return INFERRY_FAILED;
  }
}

thread_local std::string last_error_text;
thread_local const char* last_error = "";

inferry_status Fail(inferry_status code, absl::string_view message) noexcept {
  try {
    last_error_text.assign(message.data(), message.size());
    last_error = last_error_text.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return code;
}

// The border: statuses and exceptions become a code and a message.
template <typename Body>
inferry_status Guard(Body body) noexcept {
  try {
    const absl::Status status = body();
    return status.ok() ? INFERRY_OK : Fail(CodeOf(status), status.message());
  } catch (const std::bad_alloc&) {
    return Fail(INFERRY_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return Fail(INFERRY_FAILED, error.what());
  } catch (...) {
    return Fail(INFERRY_FAILED, "an unknown exception was thrown");
  }
}

absl::Status Require(const void* pointer, const char* argument) {
  return pointer != nullptr ? absl::OkStatus() : InvalidArgument("`", argument, "` is null");
}

// For the functions that return no status. These leave a message when they say no.
bool Has(const void* pointer, const char* argument) {
  return pointer != nullptr || Guard([&] { return Require(pointer, argument); }) == INFERRY_OK;
}

template <typename List>
bool HasIndex(const List* list, const char* argument, size_t index) {
  if (!Has(list, argument)) return false;
  if (index < list->items.size()) return true;
  Guard([&] {
    return InvalidArgument("index ", index, " is out of range: `", argument, "` holds ",
                           list->items.size());
  });
  return false;
}

// Hands the caller a new handle, if `fill` succeeds on it.
template <typename Handle, typename Fill>
inferry_status Make(Handle** out, const char* argument, Fill fill) {
  return Guard([&]() -> absl::Status {
    if (out == nullptr) return Require(nullptr, argument);
    *out = nullptr;
    auto handle = std::make_unique<Handle>();
    RETURN_IF_ERROR(fill(*handle));
    *out = handle.release();
    return absl::OkStatus();
  });
}

template <typename Change>
inferry_status SetOption(inferry_options* options, const char* value, const char* argument,
                         Change change) {
  return Guard([&]() -> absl::Status {
    RETURN_IF_ERROR(Require(options, "options"));
    RETURN_IF_ERROR(Require(value, argument));
    change();
    return absl::OkStatus();
  });
}

template <typename Enum>
inferry_status SetKernelOption(inferry_options* options, Enum KernelOptions::*option,
                               const char* value, const char* argument) {
  return Guard([&]() -> absl::Status {
    if (options == nullptr) return Require(nullptr, "options");
    RETURN_IF_ERROR(Require(value, argument));
    return SetByName(value, options->kernels.*option);
  });
}

inferry_options OrDefaults(const inferry_options* options) {
  return options != nullptr ? *options : inferry_options{};
}

std::filesystem::path CacheDirectory(const inferry_options& options) {
  return options.cache_directory ? *options.cache_directory : DefaultCacheDirectory();
}

// Found once: drivers start up during the first search, which not all of them survive on two
// threads, and the numbers stay the same for the life of the process.
const std::vector<FoundDevice>& Devices(const inferry_options& options) {
  static const auto* const devices = [&] {
    ConfigureDrivers("", CacheDirectory(options));
    return new std::vector<FoundDevice>(FindDevices());
  }();
  return *devices;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const inferry_options& options) {
  const std::vector<FoundDevice>& devices = Devices(options);
  if (devices.empty()) {
    return absl::NotFoundError(
        "no OpenCL device was found. To use the CPU: sudo apt install pocl-opencl-icd. For a GPU, "
        "install its OpenCL driver");
  }
  std::vector<ListedDevice> listed(devices.size());
  for (int i = 0; i < std::ssize(devices); ++i) listed[i] = ListAs(i, devices[i].info);
  std::vector<std::string> named;
  if (!options.device.empty()) named.push_back(options.device);
  ASSIGN_OR_RETURN(const std::vector<int> chosen, FindDevicesToUse(listed, named));
  return Device::Open(devices[chosen[0]], {CacheDirectory(options)});
}

inferry_tensors Describe(const Model& model, const std::vector<TensorSpec>& specs,
                         const std::vector<Port>& ports) {
  inferry_tensors tensors;
  for (size_t i = 0; i < specs.size(); ++i) {
    tensors.items.push_back({specs[i].name, model.graph.values[ports[i].value].type(),
                             StackedShape(model.signature, specs[i].shape, kOpen)});
  }
  return tensors;
}

absl::Status Compile(Model model, const inferry_options& options, inferry_session& session) {
  session.inputs = Describe(model, model.signature.inputs, model.graph.inputs);
  session.outputs = Describe(model, model.signature.outputs, model.graph.outputs);
  ASSIGN_OR_RETURN(session.device, OpenDevice(options));
  absl::StatusOr<std::unique_ptr<Session>> engine =
      Session::Create(*session.device, std::move(model));
  // Closing the device would wait for the build that is stuck.
  if (!engine.ok() && session.device->programs().has_hung_build())
    std::ignore = session.device.release();
  ASSIGN_OR_RETURN(session.engine, std::move(engine));
  return absl::OkStatus();
}

absl::StatusOr<Model> LoadModelBytes(const void* model, size_t bytes,
                                     const inferry_options& options) {
  RETURN_IF_ERROR(Require(model, "model"));
  absl::Span<const std::byte> file(static_cast<const std::byte*>(model), bytes);
  // A TFLite file is read in place, which needs the alignment that its writer assumed.
  std::vector<std::byte> aligned;
  if (reinterpret_cast<uintptr_t>(model) % alignof(std::max_align_t) != 0) {
    aligned.assign(file.begin(), file.end());
    file = aligned;
  }
  const auto refuse = [](const std::string& name) -> absl::StatusOr<absl::Span<const std::byte>> {
    return InvalidArgument("the model has external data in ", Quoted(name),
                           ", so it must be opened as a file");
  };
  return LoadModel(file,
                   {.fetch = options.fetch, .external_files = refuse, .kernels = options.kernels});
}

absl::StatusOr<Tensor> Borrow(inferry_type type, const int64_t* sizes, size_t rank,
                              const void* data, size_t bytes) {
  ASSIGN_OR_RETURN(const DType dtype, ToDType(type));
  if (rank > kMaxRank) return InvalidArgument("`rank` is ", rank, "; the limit is ", kMaxRank);
  if (rank > 0) RETURN_IF_ERROR(Require(sizes, "shape"));
  if (bytes > 0) RETURN_IF_ERROR(Require(data, "data"));
  const Shape shape(sizes, sizes + rank);
  if (!IsKnown(shape)) {
    return InvalidArgument("shape ", ToString(shape), " has an open axis; a feed has true sizes");
  }
  RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
  if (bytes != ByteCount(dtype, shape)) {
    return InvalidArgument("`bytes` is ", bytes, ", but ", NameOf(dtype), " of shape ",
                           ToString(shape), " takes ", ByteCount(dtype, shape));
  }
  // A session only copies from its inputs, and does so by the byte.
  return Tensor(dtype, shape, static_cast<std::byte*>(const_cast<void*>(data)));
}

absl::Status Run(inferry_session& session, const inferry_feeds& feeds, inferry_result& result) {
  const std::lock_guard lock(session.running);
  ASSIGN_OR_RETURN(Session::Result run, session.engine->Run(feeds.items));
  result = {session.outputs, run.timings};
  for (size_t i = 0; i < run.outputs.size(); ++i) {
    result.outputs.items[i].shape = run.outputs[i].tensor.shape();
    result.outputs.items[i].elements = std::move(run.outputs[i].tensor);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry

using inferry::Guard;
using inferry::Has;
using inferry::HasIndex;
using inferry::Make;
using inferry::Require;

const char* inferry_version() { return INFERRY_VERSION; }

const char* inferry_last_error() { return inferry::last_error; }

const char* inferry_type_name(inferry_type type) {
  const char* name = nullptr;
  Guard([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const inferry::DType dtype, inferry::ToDType(type));
    name = NameOf(dtype).data();  // Of a literal, so it is terminated.
    return absl::OkStatus();
  });
  return name;
}

size_t inferry_type_size(inferry_type type) {
  size_t size = 0;
  Guard([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const inferry::DType dtype, inferry::ToDType(type));
    size = SizeOf(dtype);
    return absl::OkStatus();
  });
  return size;
}

inferry_status inferry_options_create(inferry_options** options) {
  return Make(options, "options", [](inferry_options&) { return absl::OkStatus(); });
}

void inferry_options_destroy(inferry_options* options) { delete options; }

inferry_status inferry_options_set_device(inferry_options* options, const char* device) {
  return inferry::SetOption(options, device, "device", [&] { options->device = device; });
}

inferry_status inferry_options_set_cache_directory(inferry_options* options, const char* path) {
  return inferry::SetOption(options, path, "path", [&] { options->cache_directory = path; });
}

inferry_status inferry_options_set_precision(inferry_options* options, const char* precision) {
  return inferry::SetKernelOption(options, &inferry::KernelOptions::precision, precision,
                                  "precision");
}

inferry_status inferry_options_set_storage(inferry_options* options, const char* storage) {
  return inferry::SetKernelOption(options, &inferry::KernelOptions::storage, storage, "storage");
}

inferry_status inferry_options_add_fetch(inferry_options* options, const char* name) {
  return inferry::SetOption(options, name, "name", [&] { options->fetch.emplace_back(name); });
}

inferry_status inferry_devices_list(const inferry_options* options, inferry_devices** devices) {
  return Make(devices, "devices", [&](inferry_devices& made) {
    made.items = inferry::Devices(inferry::OrDefaults(options));
    return absl::OkStatus();
  });
}

void inferry_devices_destroy(inferry_devices* devices) { delete devices; }

size_t inferry_devices_count(const inferry_devices* devices) {
  return Has(devices, "devices") ? devices->items.size() : 0;
}

const char* inferry_devices_name(const inferry_devices* devices, size_t index) {
  return HasIndex(devices, "devices", index) ? devices->items[index].info.name.c_str() : nullptr;
}

const char* inferry_devices_driver(const inferry_devices* devices, size_t index) {
  return HasIndex(devices, "devices", index) ? devices->items[index].info.driver.c_str() : nullptr;
}

int inferry_devices_is_cpu(const inferry_devices* devices, size_t index) {
  return HasIndex(devices, "devices", index) && devices->items[index].info.is_cpu;
}

uint64_t inferry_devices_memory_bytes(const inferry_devices* devices, size_t index) {
  return HasIndex(devices, "devices", index) ? devices->items[index].info.memory_bytes : 0;
}

inferry_status inferry_session_open_file(const char* path, const inferry_options* options,
                                         inferry_session** session) {
  return Make(session, "session", [&](inferry_session& made) -> absl::Status {
    RETURN_IF_ERROR(Require(path, "path"));
    const inferry_options chosen = inferry::OrDefaults(options);
    ASSIGN_OR_RETURN(
        inferry::Model loaded,
        inferry::LoadModelFile(path, {.fetch = chosen.fetch, .kernels = chosen.kernels}));
    return inferry::Compile(std::move(loaded), chosen, made);
  });
}

inferry_status inferry_session_open_bytes(const void* model, size_t bytes,
                                          const inferry_options* options,
                                          inferry_session** session) {
  return Make(session, "session", [&](inferry_session& made) -> absl::Status {
    const inferry_options chosen = inferry::OrDefaults(options);
    ASSIGN_OR_RETURN(inferry::Model loaded, inferry::LoadModelBytes(model, bytes, chosen));
    return inferry::Compile(std::move(loaded), chosen, made);
  });
}

void inferry_session_close(inferry_session* session) { delete session; }

const char* inferry_session_device_name(const inferry_session* session) {
  return Has(session, "session") ? session->device->info().name.c_str() : nullptr;
}

const inferry_tensors* inferry_session_inputs(const inferry_session* session) {
  return Has(session, "session") ? &session->inputs : nullptr;
}

const inferry_tensors* inferry_session_outputs(const inferry_session* session) {
  return Has(session, "session") ? &session->outputs : nullptr;
}

size_t inferry_tensors_count(const inferry_tensors* tensors) {
  return Has(tensors, "tensors") ? tensors->items.size() : 0;
}

const inferry_tensor* inferry_tensors_at(const inferry_tensors* tensors, size_t index) {
  return HasIndex(tensors, "tensors", index) ? &tensors->items[index] : nullptr;
}

const inferry_tensor* inferry_tensors_find(const inferry_tensors* tensors, const char* name) {
  if (!Has(tensors, "tensors") || !Has(name, "name")) return nullptr;
  for (const inferry_tensor& tensor : tensors->items) {
    if (tensor.name == name) return &tensor;
  }
  Guard([&] {
    return inferry::InvalidArgument("there is no tensor ", inferry::Quoted(name), " among ",
                                    inferry::QuotedNames(tensors->items));
  });
  return nullptr;
}

const char* inferry_tensor_name(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? tensor->name.c_str() : nullptr;
}

inferry_type inferry_tensor_type(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? inferry::FromDType(tensor->type.dtype) : 0;
}

size_t inferry_tensor_rank(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? tensor->shape.size() : 0;
}

const int64_t* inferry_tensor_shape(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? tensor->shape.data() : nullptr;
}

const void* inferry_tensor_data(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") && tensor->elements && !tensor->elements->bytes().empty()
             ? tensor->elements->bytes().data()
             : nullptr;
}

size_t inferry_tensor_bytes(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") && tensor->elements ? tensor->elements->bytes().size() : 0;
}

size_t inferry_tensor_quantization_count(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? tensor->type.quantization.scales.size() : 0;
}

size_t inferry_tensor_quantization_axis(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") && tensor->type.is_per_axis() ? tensor->type.quantization.axis : 0;
}

const float* inferry_tensor_scales(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? tensor->type.quantization.scales.data() : nullptr;
}

const int64_t* inferry_tensor_zero_points(const inferry_tensor* tensor) {
  return Has(tensor, "tensor") ? tensor->type.quantization.zero_points.data() : nullptr;
}

inferry_status inferry_feeds_create(inferry_feeds** feeds) {
  return Make(feeds, "feeds", [](inferry_feeds&) { return absl::OkStatus(); });
}

void inferry_feeds_destroy(inferry_feeds* feeds) { delete feeds; }

inferry_status inferry_feeds_set(inferry_feeds* feeds, const char* name, inferry_type type,
                                 const int64_t* shape, size_t rank, const void* data,
                                 size_t bytes) {
  return Guard([&]() -> absl::Status {
    RETURN_IF_ERROR(Require(feeds, "feeds"));
    RETURN_IF_ERROR(Require(name, "name"));
    ASSIGN_OR_RETURN(inferry::Tensor tensor,
                     inferry::Annotate(inferry::Borrow(type, shape, rank, data, bytes),
                                       "feed " + inferry::Quoted(name)));
    inferry::NamedTensor feed{name, std::move(tensor)};
    std::erase_if(feeds->items, [&](const auto& old) { return old.name == feed.name; });
    feeds->items.push_back(std::move(feed));
    return absl::OkStatus();
  });
}

inferry_status inferry_session_run(inferry_session* session, const inferry_feeds* feeds,
                                   inferry_result** result) {
  return Make(result, "result", [&](inferry_result& made) -> absl::Status {
    RETURN_IF_ERROR(Require(session, "session"));
    RETURN_IF_ERROR(Require(feeds, "feeds"));
    return inferry::Run(*session, *feeds, made);
  });
}

void inferry_result_destroy(inferry_result* result) { delete result; }

const inferry_tensors* inferry_result_outputs(const inferry_result* result) {
  return Has(result, "result") ? &result->outputs : nullptr;
}

int64_t inferry_result_h2d_ns(const inferry_result* result) {
  return Has(result, "result") ? result->timings.h2d_ns : 0;
}

int64_t inferry_result_compute_ns(const inferry_result* result) {
  return Has(result, "result") ? result->timings.compute_ns : 0;
}

int64_t inferry_result_d2h_ns(const inferry_result* result) {
  return Has(result, "result") ? result->timings.d2h_ns : 0;
}
