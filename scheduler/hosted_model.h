#ifndef INFERRY_SCHEDULER_HOSTED_MODEL_H_
#define INFERRY_SCHEDULER_HOSTED_MODEL_H_

#include <string>

#include "engine/core/file.h"
#include "engine/core/signature.h"
#include "protos/worker.pb.h"

namespace inferry {

// What it takes to load a model into any worker, at any time.
struct HostedModel {
  int id = 0;
  std::string name;
  UniqueFd file;  // Sealed.
  bool allow_batching = true;
  Signature signature;  // Known once it has been compiled.

  // Goes with `file`.
  worker::Command LoadCommand() const {
    worker::Command command;
    command.mutable_load_model()->set_model(id);
    command.mutable_load_model()->set_allow_batching(allow_batching);
    return command;
  }
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_HOSTED_MODEL_H_
