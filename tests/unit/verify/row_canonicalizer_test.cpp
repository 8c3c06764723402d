#include "verify/row_canonicalizer.h"

#include <gtest/gtest.h>

#include "support/rows.h"

namespace tailrace::test {
namespace {

struct TypedText {
  Type type;
  const char* text;
};

bool AreEquivalent(const TypedText& left, const TypedText& right) {
  const SchemaPtr one = MakeTable("t", {{.name = "v", .type = left.type}}, {});
  const SchemaPtr other = MakeTable("t", {{.name = "v", .type = right.type}}, {});
  const Batch rows = MakeBatch(Events{Insert(left.text), Insert(right.text)});
  RowCanonicalizer source_canonicalizer(*one, *other, Endpoint::kSource);
  RowCanonicalizer target_canonicalizer(*other, *one, Endpoint::kTarget);
  source_canonicalizer.Read(rows.changes[0].after);
  target_canonicalizer.Read(rows.changes[1].after);
  const bool same =
      source_canonicalizer.ComputeExactHash() == target_canonicalizer.ComputeExactHash();
  EXPECT_TRUE(same ||
              source_canonicalizer.ComputeFastHash() != target_canonicalizer.ComputeFastHash())
      << "the first pass would miss it";
  return same;
}

TEST(Canonicalization, ComparesValuesAcrossTypes) {
  const Type text;
  const Type integer = MakeIntegerType();
  const Type decimal = MakeDecimalType(0, 0);
  const Type single{.kind = TypeKind::kFloat, .size = 32};
  const Type real{.kind = TypeKind::kFloat, .size = 64};
  const Type flag{.kind = TypeKind::kBool};
  const Type bytes{.kind = TypeKind::kBytes};
  const Type date{.kind = TypeKind::kDate};
  const Type timestamp{.kind = TypeKind::kTimestampTz, .scale = 6};
  const Type interval{.kind = TypeKind::kInterval};
  const Type json{.kind = TypeKind::kJson};
  const Type jsonb{.kind = TypeKind::kJson, .modifier = kParsed};
  const struct {
    TypedText left;
    TypedText right;
    bool same;
  } cases[] = {
      {{decimal, "1.50"}, {decimal, "1.5"}, true},
      {{decimal, "1.50"}, {text, "1.5"}, true},
      {{decimal, "10"}, {decimal, "1.0"}, false},
      {{decimal, "-0.0"}, {integer, "0"}, true},
      {{decimal, "NaN"}, {real, "NaN"}, true},
      {{decimal, "Infinity"}, {decimal, "-Infinity"}, false},
      {{decimal, "0.1"}, {real, "0.1"}, true},
      {{single, "0.1"}, {real, "0.1"}, false},
      {{real, "-0"}, {real, "0"}, false},
      {{bytes, "\\x4142"}, {text, "AB"}, true},
      {{bytes, "\\x4142"}, {text, "\\x4142"}, false},
      {{text, "007.5"}, {decimal, "7.5"}, false},
      {{text, "a "}, {{.modifier = kPadded}, "a "}, false},
      {{MakeIntegerType(64), "9007199254740993"}, {real, "9007199254740992"}, false},
      {{integer, "7"}, {text, "007"}, false},
      {{flag, "true"}, {integer, "1"}, true},
      {{flag, "true"}, {integer, "2"}, false},
      {{date, "2026-01-01"}, {timestamp, "2026-01-01 00:00:00+00"}, true},
      {{date, "2026-01-01"}, {timestamp, "2026-01-01 00:00:00.000001+00"}, false},
      {{interval, "1 day"}, {interval, "24:00:00"}, false},
      {{{.modifier = kPadded}, "a  "}, {text, "a"}, true},
      {{text, "a "}, {text, "a"}, false},
      {{text, "NULL"}, {integer, "NULL"}, true},
      {{json, R"({"b":[1.0,"\u0041"],"a":1e2})"}, {jsonb, R"({"a": 100, "b": [1, "A"]})"}, true},
      {{json, "0.10000000000000000001"}, {jsonb, "0.1"}, false},
      {{json, "[1,2]"}, {jsonb, "[2, 1]"}, false},
      {{json, "[1,2]"}, {json, "[1, 2]"}, false},
      {{MakeArrayType(integer), "{1,NULL}"}, {MakeArrayType(decimal), R"({"1.0",NULL})"}, true},
      {{MakeArrayType(text), "{NULL}"}, {text, R"({"NULL"})"}, false},
      {{MakeArrayType(integer), "[0:0]={1}"}, {MakeArrayType(integer), "{1}"}, false},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(AreEquivalent(c.left, c.right), c.same) << c.left.text << " and " << c.right.text;
  }
}

}  // namespace
}  // namespace tailrace::test
