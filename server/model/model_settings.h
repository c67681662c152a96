#ifndef INFERRY_SERVER_MODEL_MODEL_SETTINGS_H_
#define INFERRY_SERVER_MODEL_MODEL_SETTINGS_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/device/kernel_options.h"
#include "protos/config.pb.h"
#include "scheduler/policy/batch_queue.h"
#include "server/model/triton_config.h"
#include "server/text/text_config.h"

namespace inferry {

// The settings that all versions of a model share.
struct ModelSettings {
  std::string name;
  std::filesystem::path folder;  // Of config.pbtxt and label files.
  std::filesystem::path labels;  // For outputs that name none. May be empty.
  bool allow_batching = true;
  QueueOptions queue;
  std::vector<std::string> devices;
  KernelOptions kernels;
  std::string signature;
  TritonConfig triton;
  std::shared_ptr<const TextConfig> text;  // Set for a Hugging Face folder.
  config::Photo photo;
  std::filesystem::path photo_labels;  // For photos, if no output has labels. May be empty.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_MODEL_SETTINGS_H_
