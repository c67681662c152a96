#include "engine/import/metadata/appended_zip.h"

#include <optional>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/import/metadata/zip_archive.h"

namespace inferry {
namespace {

constexpr zip_uint64_t kLargestMember = 16 << 20;

}  // namespace

absl::StatusOr<std::string> ReadFromAppendedZip(absl::Span<const std::byte> file,
                                                const std::string& name) {
  const Zip<zip_t> archive = OpenZip(AsChars(file));
  zip_stat_t facts = {};
  if (archive == nullptr || zip_stat(archive.get(), name.c_str(), 0, &facts) != 0)
    return absl::NotFoundError(absl::StrCat("the file ", Quoted(name), " is not in the model"));
  if (facts.size > kLargestMember)
    return InvalidArgument("the file ", Quoted(name), " in the model has more than 16 MiB");
  std::optional<std::string> bytes = ReadZipMember(*archive, facts);
  if (!bytes) return InvalidArgument("the file ", Quoted(name), " in the model is damaged");
  return *std::move(bytes);
}

std::string FirstInAppendedZip(absl::Span<const std::byte> file) {
  const Zip<zip_t> archive = OpenZip(AsChars(file));
  const char* name = archive == nullptr ? nullptr : zip_get_name(archive.get(), 0, 0);
  return name == nullptr ? "" : name;
}

}  // namespace inferry
