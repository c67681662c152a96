#ifndef INFERRY_SCHEDULER_IPC_NOTES_H_
#define INFERRY_SCHEDULER_IPC_NOTES_H_

#include "absl/status/statusor.h"
#include "engine/core/model_notes.h"

namespace inferry {

// Labels may be too many for a message, so a model's notes cross in a file.
absl::Status WriteModelNotes(const ModelNotes& notes, int fd);
absl::StatusOr<ModelNotes> ReadModelNotesFrom(int fd);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_NOTES_H_
