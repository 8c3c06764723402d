#include "model/types/value.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <utility>

#include "model/types/array_literal.h"
#include "model/types/convert.h"
#include "support/assertions.h"
#include "support/rows.h"

namespace tailrace::test {
namespace {

Type MakeScalarType(TypeKind kind, int scale = 0) { return {.kind = kind, .scale = scale}; }
Type MakeFloatType(int bits) { return {.kind = TypeKind::kFloat, .size = bits}; }

struct Texts {
  Type type;
  std::vector<std::string> texts;
};

TEST(ValueText, PrintsWhatItParsed) {
  const std::vector<Texts> cases = {
      {MakeScalarType(TypeKind::kBool), {"true", "false"}},
      {MakeIntegerType(64), {"0", "-9223372036854775808", "9223372036854775807"}},
      {MakeFloatType(32), {"0.1", "-0", "1e-45", "3.4028235e+38", "NaN", "-Infinity"}},
      {MakeFloatType(64), {"0.30000000000000004", "5e-324", "1.7976931348623157e+308", "Infinity"}},
      {MakeDecimalType(0, 0), {"0", "-1.500", "NaN", "-Infinity"}},
      {MakeScalarType(TypeKind::kBytes), {"\\x", "\\x00ff"}},
      {MakeScalarType(TypeKind::kDate),
       {"2024-02-29", "0001-12-31 BC", "5874897-12-31", "-infinity"}},
      {MakeScalarType(TypeKind::kTime), {"00:00:00", "23:59:59.999999999", "24:00:00"}},
      {MakeScalarType(TypeKind::kTimestamp),
       {"1969-12-31 23:59:59.5", "0044-03-15 12:00:00 BC", "infinity"}},
      {MakeScalarType(TypeKind::kTimestampTz),
       {"2026-01-01 00:00:00+00", "0044-03-15 12:00:00.01+00 BC"}},
      {MakeScalarType(TypeKind::kInterval),
       {"00:00:00", "1 year 2 mons 3 days 100:00:00.5", "-1 days +00:00:01", "-infinity",
        "-178956970 years -8 mons", "-2562047788:00:54.775808"}},
      {MakeScalarType(TypeKind::kUuid), {"00112233-4455-6677-8899-aabbccddeeff"}},
  };
  for (const auto& [type, texts] : cases) {
    for (const std::string& text : texts) {
      std::string scratch;
      std::string printed;
      if (const auto value = ParseText(text, type, scratch)) AppendText(printed, *value, type.kind);
      EXPECT_EQ(printed, text);
    }
  }
}

TEST(ValueText, RejectsInvalidText) {
  const std::vector<Texts> cases = {
      {MakeScalarType(TypeKind::kBool), {"", "yes"}},
      {MakeIntegerType(64), {"", " 1", "1.0", "9223372036854775808"}},
      {MakeFloatType(32), {"", "1e39", "1e-50", "1x"}},
      {MakeDecimalType(0, 0), {"", "-", ".", "1e3", "1.2.3"}},
      {MakeScalarType(TypeKind::kBytes), {"00", "\\x0", "\\xzz"}},
      {MakeScalarType(TypeKind::kDate),
       {"2023-02-29", "2024-13-01", "2024-00-10", "0000-01-01", "2024-01-01 "}},
      {MakeScalarType(TypeKind::kTime),
       {"24:00:01", "12:60:00", "12:00", "12:00:00.", "00:00:00.0000000001"}},
      {MakeScalarType(TypeKind::kTimestamp),
       {"2024-01-01", "2024-01-01 24:00:00", "2024-01-01 00:00:00+00"}},
      {MakeScalarType(TypeKind::kTimestampTz), {"2024-01-01 00:00:00", "2024-01-01 00:00:00+02"}},
      {MakeScalarType(TypeKind::kInterval),
       {"", "1 week", "2147483648 days", "00:00:00.0000001", "2562047788:00:54.775808"}},
      {MakeScalarType(TypeKind::kUuid), {"", "00112233-4455-6677-8899-aabbccddee"}},
  };
  for (const auto& [type, texts] : cases) {
    for (const std::string& text : texts) {
      std::string scratch;
      EXPECT_FALSE(ParseText(text, type, scratch)) << text;
    }
  }
}

struct Conversion {
  Type from;
  Type to;
  const char* text;
  const char* expected = nullptr;
};

// Converts as a loader does, so that GetTypeCompatibility() is tested too.
std::string ConvertToText(const Conversion& c) {
  std::string parsed;
  std::string converted;
  std::string printed;
  Value value = GetTextCodec().Decode(c.text, c.from, parsed);
  EXPECT_NE(GetTypeCompatibility(c.from, c.to), TypeCompatibility::kIncompatible) << c.text;
  if (GetTypeCompatibility(c.from, c.to) == TypeCompatibility::kConvertible)
    value = Convert(value, c.from, c.to, converted);
  AppendText(printed, value, c.to.kind);
  return printed;
}

TEST(Convert, KeepsAValueThatFitsExactly) {
  const Type number = MakeDecimalType(0, 0);
  const std::vector<Conversion> cases = {
      {MakeIntegerType(64), MakeIntegerType(16), "-32768", "-32768"},
      {MakeIntegerType(64), MakeFloatType(64), "9007199254740992", "9007199254740992"},
      {MakeIntegerType(64), MakeDecimalType(2, -2), "1200", "1200"},
      {number, MakeIntegerType(), "-12.000", "-12"},
      {number, MakeDecimalType(3, 2), "9.9900", "9.9900"},
      {number, MakeDecimalType(1, 3), "0.009", "0.009"},
      {MakeFloatType(32), MakeFloatType(64), "0.1", "0.10000000149011612"},
      {MakeFloatType(64), MakeFloatType(32), "NaN", "NaN"},
      {MakeFloatType(64), number, "1e+20", "100000000000000000000"},
      {{}, {.size = 2}, "é€", "é€"},
      {{}, MakeIntegerType(), "-7", "-7"},
      {MakeScalarType(TypeKind::kBytes), {}, "\\x4142", "AB"},
      {MakeScalarType(TypeKind::kDate), MakeScalarType(TypeKind::kTimestamp), "2026-01-02",
       "2026-01-02 00:00:00"},
      {MakeScalarType(TypeKind::kTimestamp), MakeScalarType(TypeKind::kDate), "1969-12-31 00:00:00",
       "1969-12-31"},
      {MakeScalarType(TypeKind::kTimestamp), MakeScalarType(TypeKind::kDate), "infinity",
       "infinity"},
      {MakeScalarType(TypeKind::kTime, 6), MakeScalarType(TypeKind::kTime, 3), "01:02:03.004",
       "01:02:03.004"},
      {MakeScalarType(TypeKind::kJson),
       {.kind = TypeKind::kJson, .modifier = kParsed},
       R"({"a":{"a":1}})",
       R"({"a":{"a":1}})"},
      {MakeArrayType(number), MakeArrayType(MakeIntegerType(), 1), "{1.0,NULL}", R"({"1",NULL})"},
  };
  for (const Conversion& c : cases) EXPECT_EQ(ConvertToText(c), c.expected);
}

TEST(Convert, NeverRoundsTruncatesOrShifts) {
  const Type number = MakeDecimalType(0, 0);
  const std::vector<Conversion> cases = {
      {MakeScalarType(TypeKind::kBytes), {}, "\\xff"},
      {{}, number, "007.5"},
      {MakeIntegerType(64), MakeIntegerType(16), "32768"},
      {MakeIntegerType(64), MakeIntegerType(32), "-2147483649"},
      {MakeIntegerType(64), MakeFloatType(64), "9007199254740993"},
      {MakeIntegerType(32), MakeFloatType(32), "16777217"},
      {MakeIntegerType(64), MakeDecimalType(2, -2), "1250"},
      {number, MakeIntegerType(), "0.5"},
      {number, MakeIntegerType(), "NaN"},
      {number, MakeFloatType(64), "0.12345678901234567890"},
      {MakeDecimalType(4, 3), MakeDecimalType(4, 2), "1.001"},
      {MakeDecimalType(4, 1), MakeDecimalType(4, 2), "100.0"},
      {MakeFloatType(64), MakeFloatType(32), "0.1"},
      {MakeFloatType(64), MakeFloatType(32), "1e+300"},
      {MakeFloatType(64), MakeIntegerType(64), "1e+19"},
      {{}, {.size = 2}, "ab "},
      {{}, {.size = 5, .modifier = kPadded}, "ab "},
      {{}, MakeIntegerType(), "007"},
      {{}, MakeScalarType(TypeKind::kBool), "t"},
      {MakeIntegerType(), {.size = 2}, "100"},
      {MakeScalarType(TypeKind::kTimestamp, 6), MakeScalarType(TypeKind::kDate),
       "2026-01-02 00:00:00.000001"},
      {MakeScalarType(TypeKind::kTimestamp, 6), MakeScalarType(TypeKind::kTimestamp, 0),
       "2026-01-02 00:00:00.5"},
      {MakeScalarType(TypeKind::kTime, 9), MakeScalarType(TypeKind::kTime, 6), "00:00:00.0000001"},
      {MakeScalarType(TypeKind::kJson),
       {.kind = TypeKind::kJson, .modifier = kParsed},
       R"([{"a":1,"a":2}])"},
      {MakeArrayType(number), MakeArrayType(MakeIntegerType()), "{1,2.5}"},
      {MakeArrayType(number), MakeArrayType(number, 1), "{{1},{2}}"},
      {MakeArrayType(number), MakeArrayType(number, 1), "[0:1]={1,2}"},
  };
  for (const Conversion& c : cases) {
    EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"does not fit"}, [&] { ConvertToText(c); }))
        << c.text;
  }
}

TEST(Convert, IsNotAttemptedBetweenIncompatibleTypes) {
  const std::vector<std::pair<Type, Type>> cases = {
      {MakeIntegerType(), MakeScalarType(TypeKind::kDate)},
      {MakeScalarType(TypeKind::kBytes), MakeScalarType(TypeKind::kUuid)},
      {{}, MakeArrayType({})},
      {MakeArrayType(MakeScalarType(TypeKind::kBool)),
       MakeArrayType(MakeScalarType(TypeKind::kDate))},
      {MakeScalarType(TypeKind::kInterval), {.kind = TypeKind::kInterval, .modifier = "days"}},
      {{.kind = TypeKind::kOther, .modifier = "point"},
       {.kind = TypeKind::kOther, .modifier = "box"}},
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(GetTypeCompatibility(cases[i].first, cases[i].second),
              TypeCompatibility::kIncompatible)
        << "case " << i;
  }
}

TEST(ArrayText, PreservesDepthBoundsAndSpecialElements) {
  const struct {
    const char* array;
    int depth;
    bool starts_at_one;
    const char* rewritten;
  } cases[] = {
      {"{}", 0, true, "[]"},
      {"{1,NULL}", 1, true, R"(["<1>",NULL])"},
      {R"({"NULL",""})", 1, true, R"(["<NULL>","<>"])"},
      {R"({"{a,b}","\"\\"})", 1, true, R"(["<{a,b}>","<\"\\>"])"},
      {"{{a},{b}}", 2, true, R"([["<a>"],["<b>"]])"},
      {"[0:1]={7,8}", 1, false, R"([0:1]=["<7>","<8>"])"},
  };
  const auto wrap_element = [](std::string_view element) { return fmt::format("<{}>", element); };
  for (const auto& c : cases) {
    EXPECT_EQ(GetArrayShape(c.array).depth, c.depth) << c.array;
    EXPECT_EQ(GetArrayShape(c.array).starts_at_one, c.starts_at_one) << c.array;
    EXPECT_EQ(RewriteArray(c.array, "[]", wrap_element), c.rewritten);
  }
}

}  // namespace
}  // namespace tailrace::test
