#ifndef INFERRY_SCHEDULER_SUPERVISOR_HOSTED_MODEL_H_
#define INFERRY_SCHEDULER_SUPERVISOR_HOSTED_MODEL_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/device/kernel_options.h"
#include "engine/tensor/file_metadata.h"
#include "engine/tensor/signature.h"
#include "protos/worker.pb.h"
#include "scheduler/api/observer.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/policy/batch_queue.h"

namespace inferry {

// A model's external data files, concatenated.
struct ExternalData {
  UniqueFd bytes;  // Sealed.
  std::vector<worker::ExternalFile> files;
};

// What the compiling worker measured for a model on its device.
struct LoadReport {
  uint64_t device_bytes = 0;  // With room for one item.
  std::optional<Duration> load_time;
  std::optional<Duration> sample_time;
  std::vector<std::string> warnings;  // About fallbacks.
};

// Everything needed to load a model into any worker, at any time.
struct HostedModel {
  std::string name;
  UniqueFd file;                 // Sealed.
  std::filesystem::path origin;  // The file's original path, for finding its external files.
  bool allow_batching = true;
  QueueOptions queue;
  std::vector<std::string> devices;  // As SelectDevices takes them.
  std::shared_ptr<ModelObserver> observer;
  KernelOptions kernels;
  std::string signature_key;  // See ModelOptions.
  // Set while requests wait for it to be compiled, which it then is first. May be null.
  std::shared_ptr<const std::atomic<bool>> is_awaited;

  // The scheduler fills these in.
  int id = 0;
  Signature signature;
  ExternalData external;
  FileMetadata metadata;

  worker::Command LoadCommand(const ExternalData& data) const {
    worker::Command command;
    worker::LoadModel& load = *command.mutable_load_model();
    load.set_model(id);
    load.set_allow_batching(allow_batching);
    load.set_signature(signature_key);
    *load.mutable_kernels() = ToMessage(kernels);
    load.mutable_external_files()->Add(data.files.begin(), data.files.end());
    return command;
  }

  // The descriptors to send with LoadCommand.
  std::vector<int> LoadFds(const ExternalData& data) const {
    return data.bytes.valid() ? std::vector{file.get(), data.bytes.get()} : std::vector{file.get()};
  }
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SUPERVISOR_HOSTED_MODEL_H_
