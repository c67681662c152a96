// libFuzzer's entry points. The first argument is --target=NAME, which libFuzzer ignores.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/strip.h"
#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/mutators.h"
#include "tests/fuzz/targets.h"

namespace {

const inferry::fuzz::Target* target = nullptr;

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  target = &inferry::fuzz::FindTarget(*argc > 1 ? absl::StripPrefix((*argv)[1], "--target=") : "");
  google::protobuf::SetLogHandler(nullptr);  // It has a line for each string that is not UTF-8.
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (target->is_flat && seed % 4 != 0) {
    inferry::fuzz::MutateWord({data, size}, seed);
    return size;
  }
  if (target->schema == nullptr || seed % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::unique_ptr<google::protobuf::Message> message(target->schema().New());
  if (!message->ParsePartialFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, max_size);
  inferry::fuzz::MutateField(*message, seed);
  const std::string bytes = message->SerializePartialAsString();
  if (bytes.size() > max_size) return size;
  std::ranges::copy(bytes, data);
  return bytes.size();
}
