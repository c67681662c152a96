#ifndef INFERRY_TESTS_ENGINE_RANDOM_RANDOM_NETWORK_H_
#define INFERRY_TESTS_ENGINE_RANDOM_RANDOM_NETWORK_H_

#include <cstdint>

#include "tests/engine/random/network_writer.h"

namespace inferry {

// A few blocks that read one another's results, among them those that each pass looks for. Its
// tensors' names have the seed.
//
// Rounding that differs cannot grow into another answer: a network is quantized from its input on,
// or else has no function that jumps.
Network RandomNetwork(uint32_t seed);

}  // namespace inferry

#endif  // INFERRY_TESTS_ENGINE_RANDOM_RANDOM_NETWORK_H_
