#include "clients/cli/io/npz.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/import/metadata/zip_archive.h"
#include "engine/tensor/npy.h"

namespace inferry {

bool IsNpz(absl::string_view file) { return absl::StartsWith(file, "PK"); }

absl::StatusOr<std::vector<NamedTensor>> ParseNpz(absl::string_view file) {
  constexpr zip_int64_t kMostArrays = 4096;
  const Zip<zip_t> archive = OpenZip(file);
  if (archive == nullptr) return InvalidArgument("the .npz file is damaged or cut short");
  const zip_int64_t count = zip_get_num_entries(archive.get(), 0);
  if (count > kMostArrays)
    return InvalidArgument("the .npz file has more than ", kMostArrays, " arrays");
  std::vector<NamedTensor> arrays;
  size_t room = kLargestArrayFile;
  for (zip_int64_t i = 0; i < count; ++i) {
    zip_stat_t facts = {};
    if (zip_stat_index(archive.get(), i, 0, &facts) != 0)
      return InvalidArgument("the .npz file is damaged");
    if (facts.size > room) return InvalidArgument("the .npz file unpacks to more than 1 GiB");
    room -= facts.size;
    const std::string name(absl::StripSuffix(facts.name, ".npy"));
    const std::optional<std::string> member = ReadZipMember(*archive, facts);
    if (!member) return InvalidArgument("array ", Quoted(name), " is damaged");
    ASSIGN_OR_RETURN(Tensor tensor, Annotate(ParseNpy(*member), "array " + Quoted(name)));
    arrays.push_back({name, std::move(tensor)});
  }
  return arrays;
}

absl::StatusOr<std::string> SerializeNpz(absl::Span<const NamedTensor> arrays) {
  constexpr zip_uint16_t kFirstDay = 1 << 5 | 1;  // 1 January 1980, as NumPy writes.
  const auto failure = [] { return absl::InternalError("cannot make a .npz file"); };
  std::vector<std::string> members;  // libzip reads them only when the archive closes.
  members.reserve(arrays.size());
  const Zip<zip_source_t> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  Zip<zip_t> archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr));
  if (archive == nullptr) return failure();
  zip_source_keep(memory.get());
  for (const auto& [name, tensor] : arrays) {
    const std::string& member = members.emplace_back(SerializeNpy(tensor));
    Zip<zip_source_t> source(zip_source_buffer(archive.get(), member.data(), member.size(), 0));
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + ".npy").c_str(), source.get(), ZIP_FL_ENC_UTF_8);
    if (index < 0) return failure();
    zip_source_keep(source.get());  // The archive frees it too.
    if (zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_dostime(archive.get(), index, 0, kFirstDay, 0) != 0)
      return failure();
  }
  if (zip_t* const open = archive.release(); zip_close(open) != 0) {
    archive.reset(open);
    return failure();
  }
  zip_stat_t facts = {};
  if (zip_source_stat(memory.get(), &facts) != 0 || zip_source_open(memory.get()) != 0)
    return failure();
  std::string file(facts.size, 0);
  if (zip_source_read(memory.get(), file.data(), file.size()) != std::ssize(file)) return failure();
  return file;
}

}  // namespace inferry
