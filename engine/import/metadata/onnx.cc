// The model's properties, found without parsing its graph.

#include <algorithm>
#include <climits>
#include <string>

#include "absl/strings/ascii.h"
#include "engine/base/status_macros.h"
#include "engine/import/metadata/sources.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/unknown_field_set.h"
#include "google/protobuf/wire_format_lite.h"

namespace inferry {
namespace {

using google::protobuf::internal::WireFormatLite;

constexpr uint32_t kPropertyTag = 14 << 3 | 2;
constexpr int kKeyField = 1;

struct PixelRange {
  absl::string_view name;
  float mean;
  float deviation;
};

constexpr PixelRange kPixelRanges[] = {{"nominalrange_0_255", 0, 1},
                                       {"normalized_0_1", 0, 255},
                                       {"normalized_1_1", 127.5, 127.5},
                                       {"nominalrange_16_235", -16 * 255 / 219.0F, 255 / 219.0F}};

absl::StatusOr<Properties> ReadProperties(absl::Span<const std::byte> file) {
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(file.data()),
      static_cast<int>(std::min<size_t>(file.size(), INT_MAX)));
  Properties properties;
  while (const uint32_t tag = stream.ReadTag()) {
    std::string bytes;
    google::protobuf::UnknownFieldSet fields;
    if (tag == kPropertyTag
            ? !WireFormatLite::ReadBytes(&stream, &bytes) || !fields.ParseFromString(bytes)
            : !WireFormatLite::SkipField(&stream, tag))
      return InvalidArgument("the model's properties are damaged");
    std::string key;
    std::string value;
    for (int i = 0; i < fields.field_count(); ++i) {
      if (fields.field(i).type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
        (fields.field(i).number() == kKeyField ? key : value) = fields.field(i).length_delimited();
    }
    properties[absl::AsciiStrToLower(key)] = value;
  }
  return properties;
}

}  // namespace

absl::Status ReadOnnxMetadata(absl::Span<const std::byte> file, FileMetadata& metadata) {
  ASSIGN_OR_RETURN(Properties properties, ReadProperties(file));
  const std::string format = absl::AsciiStrToLower(properties["image.bitmappixelformat"]);
  if (format == "rgb8" || format == "bgr8") metadata.channels = format.substr(0, 3);
  for (const auto& [name, mean, deviation] : kPixelRanges) {
    if (absl::AsciiStrToLower(properties["image.nominalpixelrange"]) != name) continue;
    metadata.means = {mean};
    metadata.deviations = {deviation};
  }
  return ReadUltralyticsMetadata(properties, metadata);
}

}  // namespace inferry
