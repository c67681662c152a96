#ifndef INFERRY_TESTS_SUPPORT_STATUS_H_
#define INFERRY_TESTS_SUPPORT_STATUS_H_

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace inferry {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value of a step that the test cannot go on without.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) {
    std::cerr << result.status() << "\n";
    std::abort();
  }
  return *std::move(result);
}

template <typename Result>
testing::AssertionResult FailsWith(const Result& result, absl::StatusCode code,
                                   const std::string& text) {
  const absl::Status status = StatusOf(result);
  if (status.code() == code && std::string(status.message()).find(text) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is " << status;
}

template <typename Result>
testing::AssertionResult IsInvalid(const Result& result, const std::string& text) {
  return FailsWith(result, absl::StatusCode::kInvalidArgument, text);
}

// An empty folder that goes with this object.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = testing::TempDir() + "inferry-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace inferry

#endif  // INFERRY_TESTS_SUPPORT_STATUS_H_
