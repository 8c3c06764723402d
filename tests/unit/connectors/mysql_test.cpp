#include <fmt/format.h>
#include <gtest/gtest.h>

#include <sstream>

#include "connectors/mysql/binlog/ddl_parser.h"
#include "connectors/mysql/binlog/position.h"
#include "connectors/mysql/option_file.h"
#include "connectors/mysql/url.h"
#include "support/assertions.h"

namespace tailrace::mysql {
namespace {

using test::ThrowsError;

constexpr const char* kNoFile = "?option-file=/dev/null";
constexpr const char* kUuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

TEST(MysqlUrl, IsDecodedAndShownWithoutItsPassword) {
  const Url url(fmt::format("mariadb://a%40b:p%2F:w@[::1]:3307/my%20db{}&ssl_ca=ca.pem", kNoFile));
  EXPECT_EQ(url.ToDisplayString(), "mariadb://a@b@[::1]:3307/my db");
  EXPECT_EQ(url.password, "p/:w");
  EXPECT_EQ(url.tls, Tls::kVerifyIdentity);
  EXPECT_EQ(Url(fmt::format("mysql://u@/db{}", kNoFile)).ToDisplayString(),
            "mysql://u@localhost:3306/db");
}

TEST(MysqlUrl, MalformedUrlIsNotEchoed) {
  for (const char* text : {"mysql://u:sec@ret@h/db", "mysql://u:1/sec@h/db", "mysql://u:1?sec@h/db",
                           "mysql://u:sec%@h/db", "mysql://u:sec/db", "mysql://h:70000/db",
                           "mysql://h/db?sec=1", "mysql://h/db?ssl-mode=sec"}) {
    try {
      ADD_FAILURE() << text << " was taken for " << Url(text).ToDisplayString();
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kUsage);
      EXPECT_EQ(std::string(error.what()).find("sec"), std::string::npos) << error.what();
    }
  }
  EXPECT_TRUE(ThrowsError(ErrorKind::kUsage, {"/no/such"},
                          [] { Url("mysql://h/db?option-file=/no/such"); }));
}

TEST(MysqlOptionFile, HasQuotesEscapesAndComments) {
  std::istringstream file(
      "user=none\n[Client]\r\n password = 'a#\\tb' # "
      "why\r\nssl_ca=c:\\x#y\npassword\nssl-verify-server-cert # x\n[mysqld]\nuser=mysql\n");
  EXPECT_EQ(ReadOptionFile(file),
            (Options{{"password", "a#\tb"}, {"ssl-ca", "c:\\x"}, {"ssl-verify-server-cert", "1"}}));
}

TEST(GtidSet, MergesIntervalsPerTag) {
  GtidSet set(fmt::format("{0}:1-3:5:9-10:blue:7,\n{0}:12", kUuid));
  EXPECT_FALSE(set.Contains({kUuid, 4}) || set.Contains({kUuid, 7}));
  set.Add({kUuid, 4});
  set.Add({kUuid, 11});
  EXPECT_EQ(set.ToString(), fmt::format("{0}:1-5:9-12,{0}:blue:7-7", kUuid));
  GtidSet decoded;
  decoded.AddEncoded(set.Encode());
  EXPECT_EQ(decoded.ToString(), set.ToString());
  EXPECT_TRUE(set.Includes(GtidSet(fmt::format("{}:2-5", kUuid))));
  EXPECT_FALSE(set.Includes(GtidSet(fmt::format("{}:5-9", kUuid))));
}

TEST(BinlogPosition, KeepsItsStoredForm) {
  const Position stored{
      {"binlog", "my log:2.000012:5000000000 server=7 created=99 gtids=0-7-41,3-1-2"}};
  const BinlogPosition parsed = BinlogPosition::Parse(stored);
  EXPECT_EQ(parsed.ToPosition(), stored);
  EXPECT_TRUE(parsed.IsOnServer("7") && parsed.gtids.Contains({"0", 41}) &&
              !parsed.gtids.Contains({"3", 3}));
  EXPECT_LT(BinlogCoordinates("log.999999", 9), BinlogCoordinates("log.1000000", 4));
}

// Returns the most severe effect of `statement` on each table, as a letter.
std::string ClassifyStatement(std::string_view statement) {
  const ParsedStatement impact = ParseStatement(Tokenize(statement), "d");
  std::map<TableName, DdlKind> worst;
  for (const DdlOperation& operation : impact.operations)
    worst[operation.table] = std::max(worst[operation.table], operation.kind);
  std::string text = impact.writes_rows ? "rows" : "";
  for (const auto& [table, effect] : worst)
    text += fmt::format("{}:{} ", table.ToString(), "-DCITRadrmU"[static_cast<int>(effect)]);
  return text;
}

TEST(LoggedStatement, IsAssumedToChangeRowsUnlessKnownSafe) {
  const std::pair<const char*, const char*> cases[] = {
      {"/* a */ TRUNCATE `x``y`.\"t\" # b", "x`y.t:T "},
      {"SET STATEMENT lock_wait_timeout=1 FOR truncate t", "d.t:T "},
      {"alter table t add index (a, b), drop key k, algorithm=inplace", "d.t:- "},
      {"/*!40000 ALTER TABLE t DISABLE KEYS */", "d.t:- "},
      {"alter table t add foreign key (a) references p (a)", "d.t:- "},
      {"alter table t add foreign key (a) references p (a) on delete set null", "d.t:U "},
      {"alter table t drop foreign key k", "d.t:C "},
      {"alter table t alter a set default ','", "d.t:D "},
      {"alter ignore table t add unique (a)", "d.t:U "},
      {"alter table t comment 'x' engine = blackhole", "d.t:U "},
      {"alter table t add key (a), drop `index`", "d.t:d "},
      {"alter table t add column if not exists a int default -1.5 after b", "d.t:a "},
      {"alter table t add a text default _latin1'x'", "d.t:a "},
      {"alter table t add a int default (rand())", "d.t:U "},
      {"alter table t add a datetime default now()", "d.t:U "},
      {"alter table t add a int as (b + 1)", "d.t:U "},
      {"alter table t rename column a to b", "d.t:r "},
      {"alter table t change a b int", "d.t:m "},
      {"alter table t drop partition p", "d.t:U "},
      {"alter table t exchange partition p with table e.u", "d.t:U e.u:U "},
      {"alter table t rename as u", "d.t:R "},
      {"rename table a to b, c to e.a", "d.a:R d.c:R "},
      {"DROP TABLE IF EXISTS `a`,`b` /* generated by server */", "d.a:U d.b:U "},
      {"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS a", ""},
      {"drop schema if exists e", "e.:U "},
      {"create or replace table t select 1", "rowsd.t:U "},
      {"create table if not exists t (n int)", "d.t:I "},
      {"create definer=a@b trigger g after insert on t for each row delete from u", ""},
      {"grant all on *.* to a", ""},
      {"# Dummy event", ""},
      {"with x as (select 1) delete from t", "rows"},
      {"SELECT `d`.`f`()", "rows"},
  };
  for (const auto& [statement, expected] : cases)
    EXPECT_EQ(ClassifyStatement(statement), expected) << statement;
}

}  // namespace
}  // namespace tailrace::mysql
