#include "engine/import/encoder/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/tensor/element_type.h"

namespace inferry {
namespace {

constexpr size_t kLongestHeader = 16 << 20;

}  // namespace

absl::StatusOr<Safetensors> Safetensors::Parse(absl::Span<const std::byte> file) {
  uint64_t header_bytes = 0;
  if (absl::StartsWith(AsChars(file), "version https://git-lfs"))
    return InvalidArgument("the file is a Git LFS pointer; get the model with `git lfs pull`");
  if (file.size() >= sizeof(header_bytes))
    std::memcpy(&header_bytes, file.data(), sizeof(header_bytes));
  if (header_bytes == 0 ||
      header_bytes > std::min(file.size() - sizeof(header_bytes), kLongestHeader))
    return InvalidArgument("the file is cut short, or is no safetensors file");
  const absl::Span<const std::byte> data = file.subspan(sizeof(header_bytes) + header_bytes);
  ASSIGN_OR_RETURN(const nlohmann::json header,
                   ParseJson(AsChars(file.subspan(sizeof(header_bytes), header_bytes))));
  return ReadingJson([&]() -> absl::StatusOr<Safetensors> {
    Safetensors result;
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto begin = IntegerOf<uint64_t>(entry.at("data_offsets").at(0));
      const auto end = IntegerOf<uint64_t>(entry.at("data_offsets").at(1));
      if (begin > end || end > data.size())
        return InvalidArgument("the file is cut short: tensor ", Quoted(name), " ends at byte ",
                               end, " of ", data.size());
      Shape shape;
      for (const nlohmann::json& size : entry.at("shape"))
        shape.push_back(IntegerOf<int64_t>(size));
      result.entries_[name] = {entry.at("dtype"), shape, data.subspan(begin, end - begin)};
    }
    return result;
  });
}

absl::StatusOr<std::string> Safetensors::PrefixOf(absl::string_view suffix) const {
  for (const auto& [name, entry] : entries_) {
    if (absl::EndsWith(name, suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return InvalidArgument("the weights have no tensor ", Quoted(suffix));
}

absl::StatusOr<Tensor> Safetensors::Read(const std::string& name, const Shape& expected) const {
  if (!contains(name)) return InvalidArgument("the weights have no tensor ", Quoted(name));
  const auto& [type, shape, bytes] = entries_.at(name);
  RETURN_IF_ERROR(Annotate(CheckShape(shape), Quoted(name)));
  if (!IsKnown(shape) || !Compatible(shape, expected))
    return InvalidArgument("tensor ", Quoted(name), " has shape ", ToString(shape), " in place of ",
                           ToString(expected));
  if (type != "F32" && type != "F16" && type != "BF16")
    return absl::UnimplementedError(absl::StrCat("tensor ", Quoted(name), " has type ",
                                                 Quoted(type), "; it must be F32, F16 or BF16"));
  const DType dtype = type == "F32"   ? DType::kFloat32
                      : type == "F16" ? DType::kFloat16
                                      : DType::kUint16;
  if (bytes.size() != ByteCount(dtype, shape))
    return InvalidArgument("tensor ", Quoted(name), " has ", bytes.size(),
                           " bytes, which is wrong for its shape");
  const Tensor stored = Tensor(dtype, shape, const_cast<std::byte*>(bytes.data())).Cloned();
  if (type != "BF16") return ToFloats(stored);
  Tensor floats(DType::kFloat32, shape);
  std::ranges::transform(stored.values<uint16_t>(), floats.mutable_values<float>().begin(),
                         [](uint32_t high) { return std::bit_cast<float>(high << 16); });
  return floats;
}

}  // namespace inferry
