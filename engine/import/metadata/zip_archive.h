#ifndef INFERRY_ENGINE_IMPORT_METADATA_ZIP_ARCHIVE_H_
#define INFERRY_ENGINE_IMPORT_METADATA_ZIP_ARCHIVE_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "zip.h"

namespace inferry {

struct ZipCloser {
  void operator()(zip_source_t* source) const { zip_source_free(source); }
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* member) const { zip_fclose(member); }
};
template <typename Handle>
using Zip = std::unique_ptr<Handle, ZipCloser>;

// Null if `file`, which must outlive it, does not end in an archive.
inline Zip<zip_t> OpenZip(absl::string_view file) {
  const Zip<zip_source_t> source(zip_source_buffer_create(file.data(), file.size(), 0, nullptr));
  Zip<zip_t> archive(zip_open_from_source(source.get(), ZIP_RDONLY, nullptr));
  if (archive != nullptr) zip_source_keep(source.get());  // The archive frees it too.
  return archive;
}

// Returns nullopt if the member is damaged. The caller has bounded its size.
inline std::optional<std::string> ReadZipMember(zip_t& archive, const zip_stat_t& facts) {
  const Zip<zip_file_t> member(zip_fopen_index(&archive, facts.index, 0));
  std::string bytes(facts.size, 0);
  char beyond = 0;  // Only a read at the end compares the checksum.
  if (member == nullptr ||
      zip_fread(member.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      zip_fread(member.get(), &beyond, 1) != 0)
    return std::nullopt;
  return bytes;
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_METADATA_ZIP_ARCHIVE_H_
