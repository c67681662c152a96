#ifndef INFERRY_TESTS_FUZZ_TARGETS_H_
#define INFERRY_TESTS_FUZZ_TARGETS_H_

#include <cstdlib>
#include <iostream>
#include <source_location>

#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace inferry::fuzz {

// Gives any bytes to a parser, and what that accepts to the code that relies on it.
struct Target {
  absl::string_view name;
  bool (*run)(absl::string_view input);  // Tells whether the input was accepted.
  // For inputs that are encoded messages, so that they can be changed field by field.
  const google::protobuf::Message& (*schema)() = nullptr;
  bool is_flat = false;  // Most inputs are FlatBuffers.
};

// Ends the program, with the list of names, if there is no such target.
const Target& FindTarget(absl::string_view name);

// For a promise of the parser's that no sanitizer would see broken.
inline void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ":" << where.line() << ": a requirement does not hold\n";
  std::abort();
}

bool FuzzModel(absl::string_view input);
bool FuzzMetadata(absl::string_view input);
const google::protobuf::Message& OnnxSchema();

bool FuzzArrays(absl::string_view input);
bool FuzzTextVectors(absl::string_view input);
bool FuzzLabels(absl::string_view input);
bool FuzzPhoto(absl::string_view input);
bool FuzzSettings(absl::string_view input);

bool FuzzTokenizer(absl::string_view input);
bool FuzzSafetensors(absl::string_view input);

bool FuzzRequest(absl::string_view input);
bool FuzzHttpBody(absl::string_view input);
const google::protobuf::Message& RequestSchema();

bool FuzzWorkerReply(absl::string_view input);
const google::protobuf::Message& ReplySchema();

}  // namespace inferry::fuzz

#endif  // INFERRY_TESTS_FUZZ_TARGETS_H_
