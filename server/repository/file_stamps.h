#ifndef INFERRY_SERVER_REPOSITORY_FILE_STAMPS_H_
#define INFERRY_SERVER_REPOSITORY_FILE_STAMPS_H_

#include <cstdint>
#include <filesystem>
#include <map>

namespace inferry {

// Changes whenever a file is written, replaced, or given other permissions.
struct FileStamp {
  uint64_t inode;
  int64_t size;
  int64_t changed_ns;

  bool operator==(const FileStamp&) const = default;
};

using FileStamps = std::map<std::filesystem::path, FileStamp>;

// Adds the file, or those under the folder that are not hidden. Links are followed.
void AddStamps(const std::filesystem::path& path, FileStamps& stamps);

// Whether some process has one of them open for writing. Linux tells that only to a file's owner
// and to root. SIGIO must be ignored.
bool IsBeingWritten(const FileStamps& stamps);

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_FILE_STAMPS_H_
