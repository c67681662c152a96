#ifndef INFERRY_SCHEDULER_API_MODEL_STATE_H_
#define INFERRY_SCHEDULER_API_MODEL_STATE_H_

namespace inferry {

// The life cycle of one version of a model. These are all of its transitions:
//
//   kUnloaded -> kLoading    A scan or a load call wants it.
//   kLoading  -> kReady      One device has it warm.
//   kLoading  -> kFailed     Every device has given up, or its files or settings are wrong.
//   kReady    -> kDraining   It is unloaded or replaced. Accepted requests are still answered.
//   kFailed   -> kDraining   What it left on the devices is removed.
//   kDraining -> kUnloaded   No worker or compiler refers to it any more.
//
// A model whose workers are restarting stays kReady; Scheduler::IsReady tells if it is warm.
enum class ModelState { kUnloaded, kLoading, kReady, kDraining, kFailed };

// The state's name in the repository index, which is Triton's.
inline const char* IndexName(ModelState state) {
  constexpr const char* kNames[] = {"UNAVAILABLE", "LOADING", "READY", "UNLOADING", "UNAVAILABLE"};
  return kNames[static_cast<int>(state)];
}

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_MODEL_STATE_H_
