#ifndef INFERRY_SCHEDULER_DEVICES_DRIVER_FILES_H_
#define INFERRY_SCHEDULER_DEVICES_DRIVER_FILES_H_

#include "absl/status/status.h"
#include "scheduler/devices/worker_options.h"

namespace inferry {

// Removes the drivers' files from the cache and the scratch folder, since a driver may abort on a
// damaged one. If other files have filled the disk, removes nothing and returns false: new workers
// need the drivers' files, and could not write them again.
bool DiscardDriverFiles(const WorkerOptions& options);

// Discards the drivers' files if the disk is nearly full; they include unloaded models' programs.
void MakeRoomForDriverFiles(const WorkerOptions& options);

// A driver that cannot write its files aborts, or fails a build without saying why. Returns
// `failure`, with the full disk named as the cause if that is likely.
absl::Status ExplainByFullDisk(const absl::Status& failure, const WorkerOptions& options);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_DRIVER_FILES_H_
