// Element types, tensors and feeds.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/c/api_guard.h"
#include "clients/c/handles.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

static_assert(INFERRY_OPEN == kDynamic);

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

absl::StatusOr<Tensor> Borrow(inferry_type type, const int64_t* sizes, size_t rank,
                              const void* data, size_t bytes) {
  ASSIGN_OR_RETURN(const DType dtype, ToDType(type));
  if (rank > kMaxRank) return InvalidArgument("`rank` is ", rank, "; the limit is ", kMaxRank);
  if (rank > 0) RETURN_IF_ERROR(Require(sizes, "shape"));
  if (bytes > 0) RETURN_IF_ERROR(Require(data, "data"));
  const Shape shape(sizes, sizes + rank);
  if (!IsKnown(shape)) {
    return InvalidArgument("shape ", ToString(shape), " has a dynamic axis; a feed has true sizes");
  }
  RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
  if (bytes != ByteCount(dtype, shape)) {
    return InvalidArgument("`bytes` is ", bytes, ", but ", NameOf(dtype), " of shape ",
                           ToString(shape), " takes ", ByteCount(dtype, shape));
  }
  // The cast is safe: a session only copies from its inputs, and needs no alignment for that.
  return Tensor(dtype, shape, static_cast<std::byte*>(const_cast<void*>(data)));
}

}  // namespace
}  // namespace inferry

using inferry::Guard;
using inferry::Has;
using inferry::HasIndex;
using inferry::Make;
using inferry::Require;

const char* inferry_type_name(inferry_type type) {
  const char* name = nullptr;
  Guard([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const inferry::DType dtype, inferry::ToDType(type));
    name = NameOf(dtype).data();  // A literal, so it is NUL-terminated.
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
