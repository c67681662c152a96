#ifndef INFERRY_ENGINE_GRAPH_CONSTANT_BUDGET_H_
#define INFERRY_ENGINE_GRAPH_CONSTANT_BUDGET_H_

#include <cstddef>

#include "absl/status/status.h"

namespace inferry {

// Bounds the work that a load does on constants. A few bytes of a file can ask for any amount of
// it, by stretching a constant or by naming one buffer many times. A step is a value that is read
// or written, or a multiply-add.
class ConstantBudget {
 public:
  // The first call turns the limit on, so a graph that comes from no file has none.
  void AllowForFile(size_t bytes);

  // Whether the steps may be taken. After one refusal, no more may.
  bool Spend(double steps);
  // RESOURCE_EXHAUSTED after a refusal.
  absl::Status status() const;

 private:
  double limit_ = 0;
  double spent_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_CONSTANT_BUDGET_H_
