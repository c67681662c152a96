#include "server/kserve/split_request.h"

#include <cstdint>

#include "engine/base/file.h"

namespace inferry {
namespace {

constexpr uint32_t kDelimited = 2;
constexpr uint32_t kRawInputsTag = 7 << 3 | kDelimited;
constexpr size_t kMostOtherBytes = 32768;
constexpr size_t kMostInputs = 1024;

// Appends its bytes to `copy`. Tags and lengths have at most 31 bits.
std::optional<uint32_t> ReadVarint(ByteSpanReader& reader, std::string& copy) {
  uint64_t value = 0;
  for (int shift = 0; shift < 32; shift += 7) {
    if (!reader.Take(1, [&](auto part) { copy += static_cast<char>(part[0]); })) break;
    const auto byte = static_cast<uint8_t>(copy.back());
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value <= INT32_MAX ? std::optional<uint32_t>(value) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

std::optional<SplitRequest> SplitOffRawInputs(const ByteSpans& message) {
  SplitRequest split;
  std::string& others = split.other_fields;
  for (ByteSpanReader reader(message); !reader.AtEnd();) {
    const size_t field_start = others.size();
    // All fields of the request are of this kind.
    const std::optional<uint32_t> tag = ReadVarint(reader, others);
    if (!tag || (*tag & 7) != kDelimited) return std::nullopt;
    const std::optional<uint32_t> size = ReadVarint(reader, others);
    if (!size) return std::nullopt;
    bool is_taken = false;
    if (*tag == kRawInputsTag) {
      others.resize(field_start);
      ByteSpans& input = split.raw_inputs.emplace_back();
      is_taken = split.raw_inputs.size() <= kMostInputs &&
                 reader.Take(*size, [&](auto part) { input.push_back(part); });
    } else {
      is_taken = others.size() + *size <= kMostOtherBytes && reader.Take(*size, [&](auto part) {
        others.append(AsChars(part).data(), part.size());
      });
    }
    if (!is_taken) return std::nullopt;
  }
  return split;
}

}  // namespace inferry
