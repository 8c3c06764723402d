#include <gtest/gtest.h>

#include "connectors/sqlite/generated_columns.h"

namespace tailrace::sqlite {
namespace {

TEST(ExtractGenerationSql, IgnoresPunctuationInQuotesAndComments) {
  const struct {
    const char* sql;
    const char* expected;
  } cases[] = {
      {"create table t (a int check (a > 0), b numeric(8, 2))", ""},
      {"create table t (a, b as (f(a, 1)), c as (b) stored)", "(f(a, 1)(b"},
      {"create table \"t(\" (a default 'it''s (', b as (')' || a))", "(')' || a"},
      {"create table t ([a)], `b)`, c as ([a)] + `b)`))", "([a)] + `b)`"},
      {"create table t (a, -- don't (\n b as /*/ ), */ (a))", "(a"},
  };
  for (const auto& [sql, expected] : cases) EXPECT_EQ(ExtractGenerationSql(sql), expected) << sql;
}

}  // namespace
}  // namespace tailrace::sqlite
