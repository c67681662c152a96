#include "tests/engine/tuning/miscompiler.h"

#include <CL/cl.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/support/stand_ins.h"

namespace {
const inferry::Miscompiler* current = nullptr;
}  // namespace

// It takes the place of the ICD loader's function.
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** strings,
                                     const size_t* lengths, cl_int* errcode_ret) {
  const auto real = inferry::Real(clCreateProgramWithSource, "clCreateProgramWithSource");
  if (current == nullptr) return real(context, count, strings, lengths, errcode_ret);
  const std::string wrong = current->Rewrite(strings[0]);
  const char* text = wrong.c_str();
  return real(context, 1, &text, nullptr, errcode_ret);
}

namespace inferry {

Miscompiler::Miscompiler(std::string from, std::string to, std::vector<std::string> marks)
    : from_(std::move(from)), to_(std::move(to)), marks_(std::move(marks)) {
  current = this;
}

Miscompiler::~Miscompiler() { current = nullptr; }

std::string Miscompiler::Rewrite(const std::string& source) const {
  const auto has = [&](const std::string& mark) { return absl::StrContains(source, mark); };
  if (programs_left_ == 0 || !std::ranges::all_of(marks_, has)) return source;
  --programs_left_;
  return absl::StrReplaceAll(source, {{from_, to_}});
}

}  // namespace inferry
