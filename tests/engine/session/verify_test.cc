#include "engine/session/verify.h"

#include <dlfcn.h>

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "engine/ops/elementwise.h"
#include "tests/support/graphs.h"

namespace {
bool miscompiles_tanh = false;
}  // namespace

// A stand-in for a driver with a bug. It takes the place of the ICD loader's function.
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** strings,
                                     const size_t* lengths, cl_int* errcode_ret) {
  const auto real = reinterpret_cast<decltype(&clCreateProgramWithSource)>(
      dlsym(RTLD_NEXT, "clCreateProgramWithSource"));
  if (!miscompiles_tanh) return real(context, count, strings, lengths, errcode_ret);
  const std::string wrong = absl::StrReplaceAll(strings[0], {{"tanh(a)", "sin(a)"}});
  const char* text = wrong.c_str();
  return real(context, 1, &text, nullptr, errcode_ret);
}

namespace inferry {
namespace {

TEST(Verify, BlamesTheFaultyLayerAndNoneAfterIt) {
  GraphBuilder b;
  ValueId value = b.Input({1, 40});
  for (const ScalarFunction* function : {&kSquare, &kTanh, &kExp})
    value = b.Add(Elementwise(*function), {value});
  const Model model = Must(PrepareModel(b.Finish({value})));
  std::mt19937 random(1);
  for (const bool faulty : {true, false}) {
    miscompiles_tanh = faulty;
    const auto device = Must(Device::Open(TestDevice(), {}));
    std::vector<std::string> differing;
    for (const LayerResult& layer :
         Must(VerifyLayers(*device, model, {{"v0", RandomTensor({1, 40}, random)}}))) {
      if (!layer.difference.ok()) differing.push_back(layer.op);
    }
    EXPECT_EQ(differing, std::vector<std::string>(faulty ? 1 : 0, "Tanh"));
  }
}

TEST(Verify, ANanWhereANumberBelongsIsADifference) {
  EXPECT_FALSE(Compare(FloatTensor({2}, {NAN, 1}), FloatTensor({2}, {0, 1}), {}).ok());
  EXPECT_TRUE(Compare(FloatTensor({2}, {NAN, 1}), FloatTensor({2}, {NAN, 1.00001}), {}).ok());
}

}  // namespace
}  // namespace inferry
