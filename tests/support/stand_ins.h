#ifndef INFERRY_TESTS_SUPPORT_STAND_INS_H_
#define INFERRY_TESTS_SUPPORT_STAND_INS_H_

#include <dlfcn.h>

namespace inferry {

// The library's function that a test's own of that name hides.
template <typename Function>
Function* Real(Function* /*stand_in*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace inferry

#endif  // INFERRY_TESTS_SUPPORT_STAND_INS_H_
