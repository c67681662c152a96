#include "engine/base/json.h"

#include <cstdint>

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(Json, IntegersSaturate) {
  const nlohmann::json values =
      *ParseJson(R"({"huge": 8e89, "wide": 4294967297, "negative": -2.5, "whole": 512.0})");
  EXPECT_EQ(MemberOr(values, "huge", 0), INT32_MAX);
  EXPECT_EQ(MemberOr<int64_t>(values, "huge", 0), INT64_MAX);
  EXPECT_EQ(MemberOr(values, "wide", 0), INT32_MAX);
  EXPECT_EQ(MemberOr<int64_t>(values, "wide", 0), 4294967297);
  EXPECT_EQ(MemberOr<size_t>(values, "negative", 7), 0U);
  EXPECT_EQ(MemberOr(values, "whole", 0), 512);
}

}  // namespace
}  // namespace inferry
