#ifndef INFERRY_SCHEDULER_IPC_METADATA_H_
#define INFERRY_SCHEDULER_IPC_METADATA_H_

#include "absl/status/statusor.h"
#include "engine/tensor/file_metadata.h"

namespace inferry {

// Labels may not fit in a message, so a model's metadata is passed in a file.
absl::Status WriteFileMetadata(const FileMetadata& metadata, int fd);
absl::StatusOr<FileMetadata> ReadFileMetadataFrom(int fd);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_METADATA_H_
