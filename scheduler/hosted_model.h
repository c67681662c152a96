#ifndef INFERRY_SCHEDULER_HOSTED_MODEL_H_
#define INFERRY_SCHEDULER_HOSTED_MODEL_H_

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "engine/core/file.h"
#include "engine/core/signature.h"
#include "protos/worker.pb.h"
#include "scheduler/batch_queue.h"

namespace inferry {

// How long a worker may take over a model.
inline constexpr std::chrono::minutes kLoadLimit(30);

// What it takes to load a model into any worker, at any time.
struct HostedModel {
  std::string name;
  UniqueFd file;                 // Sealed.
  std::filesystem::path origin;  // Where the file came from, and its external files lie.
  bool allow_batching = true;
  QueueOptions queue;

  // The scheduler fills these in.
  int id = 0;
  Signature signature;
  UniqueFd external_data;  // Sealed.
  std::vector<worker::ExternalFile> external_files;

  worker::Command LoadCommand() const {
    worker::Command command;
    worker::LoadModel& load = *command.mutable_load_model();
    load.set_model(id);
    load.set_allow_batching(allow_batching);
    load.mutable_external_files()->Add(external_files.begin(), external_files.end());
    return command;
  }

  // They go with the command.
  std::vector<int> LoadFds() const {
    return external_data.valid() ? std::vector{file.get(), external_data.get()}
                                 : std::vector{file.get()};
  }
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_HOSTED_MODEL_H_
