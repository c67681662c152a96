#ifndef INFERRY_ENGINE_GRAPH_CONSTANT_BUDGET_H_
#define INFERRY_ENGINE_GRAPH_CONSTANT_BUDGET_H_

#include <cstddef>

#include "absl/status/status.h"

namespace inferry {

// Bounds constant folding at load. A few bytes of a file can demand any amount of work, by
// broadcasting a constant or by naming one buffer many times. A step is a value read or written, or
// a multiply-add.
class ConstantBudget {
 public:
  // The first call enables the limit, so a graph built in code has none.
  void AllowForFile(size_t bytes);

  // Returns false if the steps exceed the budget, and from then on.
  bool Spend(double steps);
  // RESOURCE_EXHAUSTED after a refusal.
  absl::Status status() const;

 private:
  double limit_ = 0;
  double spent_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_CONSTANT_BUDGET_H_
