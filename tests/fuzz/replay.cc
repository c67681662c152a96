// Gives files to a fuzz target in an ordinary build, and prints which it accepts.
// Usage: fuzz-replay TARGET FILE...
#include <iostream>
#include <string>

#include "engine/base/file.h"
#include "tests/fuzz/targets.h"

int main(int argc, char** argv) {
  const inferry::fuzz::Target& target = inferry::fuzz::FindTarget(argc > 1 ? argv[1] : "");
  for (const char* path : absl::MakeSpan(argv + 2, argc - 2)) {
    const absl::StatusOr<std::string> input = inferry::ReadFile(path);
    if (!input.ok()) {
      std::cerr << input.status().message() << "\n";
      return 1;
    }
    std::cout << path << std::flush;
    std::cout << (target.run(*input) ? " accepted\n" : " refused\n");
  }
  return 0;
}
