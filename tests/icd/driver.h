// An OpenCL driver for tests: PoCL, posing as a device with other limits and with faults.
//
// It is loaded through a link, NAME, and then reads NAME.json and appends what it is asked to
// NAME.log. It replaces entries in PoCL's own dispatch table, so a process may load only one such
// link, and no plain PoCL beside it. Inferry's workers each load one driver.
#ifndef INFERRY_TESTS_ICD_DRIVER_H_
#define INFERRY_TESTS_ICD_DRIVER_H_

#include <CL/cl_icd.h>

#include <cstddef>
#include <string>

#include "tests/icd/settings.h"

namespace inferry::icd {

const Settings& settings();
// PoCL's own entries.
const cl_icd_dispatch& pocl();

// Appends a line to the log.
void Note(const std::string& line);
// Notes "violation WHAT": the caller broke a limit that it should have known. Gives `error` back.
cl_int Violation(cl_int error, const std::string& what);
// Notes "fault WHAT": the caller could not have known. Gives `error` back.
cl_int Fault(cl_int error, const std::string& what);

// For calls that create an object.
inline std::nullptr_t Fail(cl_int error, cl_int* error_out) {
  if (error_out != nullptr) *error_out = error;
  return nullptr;
}

size_t LocalMemoryBytes();
size_t KernelWorkGroupSize();

void ReplaceQueries(cl_icd_dispatch& table);
void ReplaceAllocations(cl_icd_dispatch& table);
void ReplaceBuilds(cl_icd_dispatch& table);
void ReplaceQueues(cl_icd_dispatch& table);

}  // namespace inferry::icd

#endif  // INFERRY_TESTS_ICD_DRIVER_H_
