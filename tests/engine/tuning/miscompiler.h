#ifndef INFERRY_TESTS_ENGINE_TUNING_MISCOMPILER_H_
#define INFERRY_TESTS_ENGINE_TUNING_MISCOMPILER_H_

#include <limits>
#include <string>
#include <vector>

namespace inferry {

// A stand-in for a driver with a bug. While it lives, programs that have all of `marks` are built
// with `to` in place of `from`.
class Miscompiler {
 public:
  Miscompiler(std::string from, std::string to, std::vector<std::string> marks = {});
  Miscompiler(const Miscompiler&) = delete;
  Miscompiler& operator=(const Miscompiler&) = delete;
  ~Miscompiler();

  // Later programs are built as they are.
  void StopAfter(int programs) { programs_left_ = programs; }

  std::string Rewrite(const std::string& source) const;

 private:
  std::string from_;
  std::string to_;
  std::vector<std::string> marks_;
  mutable int programs_left_ = std::numeric_limits<int>::max();
};

}  // namespace inferry

#endif  // INFERRY_TESTS_ENGINE_TUNING_MISCOMPILER_H_
