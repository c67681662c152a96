#ifndef INFERRY_SCHEDULER_DEVICES_DRIVER_FILES_H_
#define INFERRY_SCHEDULER_DEVICES_DRIVER_FILES_H_

#include "absl/status/status.h"
#include "scheduler/devices/worker_options.h"

namespace inferry {

// Removes what drivers have written to the cache and the scratch folder, as one may abort on a
// damaged file of its own. On a disk that others have filled it removes nothing and gives false:
// new workers need those files, and could not write them again.
bool DiscardDriverFiles(const WorkerOptions& options);

// Discards them if little room is left, since the programs of unloaded models are still there.
void MakeRoomForDriverFiles(const WorkerOptions& options);

// A driver that cannot write its files aborts, or fails a build and does not say why. Gives
// `failure` with that cause, if it is likely.
absl::Status ExplainByFullDisk(const absl::Status& failure, const WorkerOptions& options);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_DRIVER_FILES_H_
