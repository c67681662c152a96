#include "tests/icd/driver.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace inferry::icd {
namespace {

using FindFunction = void* (*)(const char*);

cl_icd_dispatch original_table;

std::string OwnPath() {
  Dl_info info{};
  dladdr(&original_table, &info);
  return info.dli_fname;
}

void Require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "the test driver cannot %s\n", what);
  std::abort();
}

FindFunction WrapPocl() {
  void* library = dlopen("libpocl.so.2", RTLD_NOW);
  Require(library != nullptr, "load PoCL");
  const auto find = reinterpret_cast<FindFunction>(dlsym(library, "clGetExtensionFunctionAddress"));
  const auto list = reinterpret_cast<decltype(&clGetPlatformIDs)>(find("clIcdGetPlatformIDsKHR"));
  cl_platform_id platform = nullptr;
  Require(list(1, &platform, nullptr) == CL_SUCCESS, "find PoCL's platform");

  // Every object of a driver begins with the address of its table, which may be read-only.
  cl_icd_dispatch* table = *reinterpret_cast<cl_icd_dispatch**>(platform);
  const size_t lead = reinterpret_cast<uintptr_t>(table) % getpagesize();
  Require(mprotect(reinterpret_cast<char*>(table) - lead, lead + sizeof(*table),
                   PROT_READ | PROT_WRITE) == 0,
          "change PoCL's table");
  original_table = *table;
  ReplaceQueries(*table);
  ReplaceAllocations(*table);
  ReplaceBuilds(*table);
  ReplaceQueues(*table);
  return find;
}

}  // namespace

const Settings& settings() {
  // Never destroyed, since a hanging build outlasts main.
  static const Settings* const read = new Settings(ReadSettings(OwnPath() + ".json"));
  return *read;
}

const cl_icd_dispatch& pocl() { return original_table; }

void Note(const std::string& line) {
  // In one write, since several workers share the file.
  std::ofstream(OwnPath() + ".log", std::ios::app) << line + "\n";
}

cl_int Violation(cl_int error, const std::string& what) {
  Note("violation " + what);
  return error;
}

cl_int Fault(cl_int error, const std::string& what) {
  Note("fault " + what);
  return error;
}

size_t LocalMemoryBytes() {
  return settings().local_memory_bytes > 0 ? settings().local_memory_bytes : size_t{32} << 10;
}

size_t KernelWorkGroupSize() {
  return std::min(settings().work_group_size, settings().kernel_work_group_size);
}

}  // namespace inferry::icd

// The loader finds all else through this.
extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(
    const char* func_name) {
  static const auto find = inferry::icd::WrapPocl();
  return find(func_name);
}
