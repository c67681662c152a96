#include "tests/fuzz/targets.h"

#include <algorithm>

namespace inferry::fuzz {

const Target& FindTarget(absl::string_view name) {
  static constexpr Target kTargets[] = {
      {"tflite", FuzzModel, nullptr, true},
      {"onnx", FuzzModel, OnnxSchema},
      {"metadata", FuzzMetadata, nullptr, true},
      {"arrays", FuzzArrays},
      {"text_vectors", FuzzTextVectors},
      {"labels", FuzzLabels},
      {"photos", FuzzPhoto},
      {"settings", FuzzSettings},
      {"tokenizers", FuzzTokenizer},
      {"safetensors", FuzzSafetensors},
      {"requests", FuzzRequest, RequestSchema},
      {"http_bodies", FuzzHttpBody},
      {"worker_replies", FuzzWorkerReply, ReplySchema},
  };
  const Target* found = std::ranges::find(kTargets, name, &Target::name);
  if (found != std::end(kTargets)) return *found;
  std::cerr << "Name one of the targets:";
  for (const Target& target : kTargets) std::cerr << " " << target.name;
  std::cerr << "\n";
  std::quick_exit(2);
}

}  // namespace inferry::fuzz
