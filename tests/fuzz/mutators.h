#ifndef INFERRY_TESTS_FUZZ_MUTATORS_H_
#define INFERRY_TESTS_FUZZ_MUTATORS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "google/protobuf/message.h"

namespace inferry::fuzz {

// Changes, adds, repeats or drops one field, at any depth. Changing encoded bytes seldom does, as
// the lengths around them must change too. Debian 12 has no libprotobuf-mutator.
void MutateField(google::protobuf::Message& root, uint32_t seed);

// Puts a small or an extreme number in one aligned word, and so keeps a FlatBuffer's offsets.
void MutateWord(absl::Span<uint8_t> bytes, uint32_t seed);

}  // namespace inferry::fuzz

#endif  // INFERRY_TESTS_FUZZ_MUTATORS_H_
