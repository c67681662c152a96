#include "engine/notes/appended_zip.h"

#include <memory>

#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "zip.h"

namespace inferry {
namespace {

constexpr zip_uint64_t kLargestMember = 16 << 20;

struct Closer {
  void operator()(zip_source_t* source) const { zip_source_free(source); }
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* member) const { zip_fclose(member); }
};

}  // namespace

absl::StatusOr<std::string> ReadFromAppendedZip(absl::Span<const std::byte> file,
                                                const std::string& name) {
  const std::unique_ptr<zip_source_t, Closer> source(
      zip_source_buffer_create(file.data(), file.size(), 0, nullptr));
  const std::unique_ptr<zip_t, Closer> archive(
      zip_open_from_source(source.get(), ZIP_RDONLY, nullptr));
  if (archive != nullptr) zip_source_keep(source.get());  // The archive frees it too.
  zip_stat_t facts = {};
  if (archive == nullptr || zip_stat(archive.get(), name.c_str(), 0, &facts) != 0)
    return absl::NotFoundError(absl::StrCat("the file ", Quoted(name), " is not in the model"));
  if (facts.size > kLargestMember)
    return InvalidArgument("the file ", Quoted(name), " in the model has more than 16 MiB");
  const std::unique_ptr<zip_file_t, Closer> member(zip_fopen_index(archive.get(), facts.index, 0));
  std::string bytes(facts.size, 0);
  char beyond = 0;  // Only a read at the end compares the checksum.
  if (member == nullptr ||
      zip_fread(member.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      zip_fread(member.get(), &beyond, 1) != 0)
    return InvalidArgument("the file ", Quoted(name), " in the model is damaged");
  return bytes;
}

}  // namespace inferry
