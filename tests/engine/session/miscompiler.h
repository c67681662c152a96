#ifndef INFERRY_TESTS_ENGINE_SESSION_MISCOMPILER_H_
#define INFERRY_TESTS_ENGINE_SESSION_MISCOMPILER_H_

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

  std::string Rewrite(const std::string& source) const;

 private:
  std::string from_;
  std::string to_;
  std::vector<std::string> marks_;
};

}  // namespace inferry

#endif  // INFERRY_TESTS_ENGINE_SESSION_MISCOMPILER_H_
