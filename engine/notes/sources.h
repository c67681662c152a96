#ifndef INFERRY_ENGINE_NOTES_SOURCES_H_
#define INFERRY_ENGINE_NOTES_SOURCES_H_

#include <cstddef>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/core/model_notes.h"

namespace inferry {

// Each adds what it finds to `notes`, also if it then fails.

absl::Status ReadTfliteNotes(absl::Span<const std::byte> file, ModelNotes& notes);
absl::Status ReadOnnxNotes(absl::Span<const std::byte> file, ModelNotes& notes);

// Values are as Python prints them, or JSON. It adds nothing for another exporter's.
using Properties = std::map<std::string, std::string>;
absl::Status ReadUltralyticsNotes(const Properties& properties, ModelNotes& notes);
// The same, from one dictionary in either language.
absl::Status ReadUltralyticsNotes(absl::string_view dictionary, ModelNotes& notes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_NOTES_SOURCES_H_
