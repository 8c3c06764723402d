#include <gtest/gtest.h>

#include "common/strings.h"
#include "conformance/target/backends/databases.h"
#include "connectors/postgres/codecs.h"
#include "connectors/postgres/replication/pgoutput.h"
#include "connectors/postgres/source/catalog.h"
#include "connectors/postgres/url.h"
#include "support/assertions.h"
#include "support/table_model.h"

namespace tailrace::test {
namespace {

using postgres::Lsn;

struct Literals {
  Type type;
  std::vector<std::string> texts;
};

void ExpectCodecAgrees(PostgresClient& server, const Literals& literals) {
  const Type& type = literals.type;
  const postgres::BinaryCodec& codec = *postgres::FindBinaryCodec(type);
  for (const std::string& text : literals.texts) {
    SCOPED_TRACE(type.native + " " + text);
    const std::string server_binary = server.CastToBinary(type.native, text);
    const std::string server_text = server.CastToText(type.native, text);
    std::string scratch;
    const Value value = codec.Decode(server_binary, type, scratch);

    std::string formatted;
    AppendText(formatted, value, type.kind);
    EXPECT_EQ(server.CastToBinary(type.native, formatted), server_binary)
        << "the server misreads " << formatted;
    if (type.kind != TypeKind::kBool && type.kind != TypeKind::kFloat && type.native != "money") {
      EXPECT_EQ(formatted, server_text);
    }
    std::string encoded;
    codec.Encode(encoded, value);
    EXPECT_EQ(encoded, server_binary);
    encoded.clear();
    codec.EncodeText(encoded, server_text, type);
    EXPECT_EQ(encoded, server_binary);
  }
}

Type MakeNativeType(const char* name, TypeKind kind, int size = 0) {
  return {.kind = kind, .size = size, .native = name};
}

// Zeros on either side of the point, at every offset within the groups of four digits.
std::vector<std::string> GenerateNumbers() {
  SeededRandom random(1);
  const auto digits = [&] {
    std::string text;
    for (size_t n = random.NextBelow(14); n > 0; --n) text += "0000019"[random.NextBelow(7)];
    return text;
  };
  std::vector<std::string> numbers(200);
  for (std::string& number : numbers) {
    number = random.OneIn(2) ? "-0" : "0";
    number += digits() + ".";
    number += digits();
  }
  return numbers;
}

TEST(PostgresCodecs, AgreeWithEveryServersSendAndOutputFunctions) {
  const std::vector<Literals> cases = {
      {MakeNativeType("bool", TypeKind::kBool), {"t", "f"}},
      {MakeNativeType("int2", TypeKind::kInteger, 16), {"-32768", "32767"}},
      {MakeNativeType("int4", TypeKind::kInteger, 32), {"-2147483648", "1"}},
      {MakeNativeType("int8", TypeKind::kInteger, 64),
       {"-9223372036854775808", "9223372036854775807"}},
      {MakeNativeType("float4", TypeKind::kFloat, 32),
       {"0.1", "-0", "1e-45", "1e7", "NaN", "-Infinity"}},
      {MakeNativeType("float8", TypeKind::kFloat, 64),
       {"0.1", "5e-324", "1e15", "1e23", "NaN", "Infinity"}},
      {MakeNativeType("numeric", TypeKind::kDecimal),
       {"0", "0.000", "NaN", "1e1000", "-1e-1000", "10000"}},
      {MakeNativeType("numeric", TypeKind::kDecimal), GenerateNumbers()},
      {Type{.kind = TypeKind::kDecimal, .scale = 2, .native = "money"},
       {"0", "-0.05", "1234.5", "-92233720368547758.08"}},
      {MakeNativeType("text", TypeKind::kText), {"", "é\t\\"}},
      {MakeNativeType("json", TypeKind::kJson), {R"({"a" : 1})"}},
      {{.kind = TypeKind::kJson, .modifier = kParsed, .native = "jsonb"}, {R"({"b":1.50,"a":[]})"}},
      {MakeNativeType("bytea", TypeKind::kBytes), {"", "\\x00ff"}},
      {MakeNativeType("date", TypeKind::kDate),
       {"1999-12-31", "4714-11-24 BC", "0001-02-29 BC", "5874897-12-31", "infinity", "-infinity"}},
      {MakeNativeType("time", TypeKind::kTime), {"00:00", "23:59:59.999999", "24:00"}},
      {MakeNativeType("timestamp", TypeKind::kTimestamp),
       {"1999-12-31 23:59:59.999999", "4714-11-24 BC", "294276-12-31 23:59:59.999999", "infinity"}},
      {MakeNativeType("timestamptz", TypeKind::kTimestampTz),
       {"2026-06-01 00:30+02", "0044-03-15 12:00:00.5 BC", "-infinity"}},
      {MakeNativeType("interval", TypeKind::kInterval),
       {"0", "-1 year 1 day -1 us", "-1 mon -1 day 1 hour", "-13 mons", "178956970 years 7 mons",
        "2147483647 days", "1000000 hours"}},
      {MakeNativeType("uuid", TypeKind::kUuid), {"00112233-4455-6677-8899-AABBCCDDEEFF"}},
  };
  for (const char* variable : {kNewestPostgres, kOldestPostgres}) {
    SCOPED_TRACE(variable);
    PostgresClient server(GetServerUrl(variable));
    for (const Literals& literals : cases) ExpectCodecAgrees(server, literals);
  }
}

TEST(PostgresCodecs, AgreeOnTheValuesThatOnlyNewerServersHave) {
  PostgresClient server(GetServerUrl(kNewestPostgres));
  ExpectCodecAgrees(server,
                    {MakeNativeType("numeric", TypeKind::kDecimal), {"Infinity", "-Infinity"}});
  ExpectCodecAgrees(server, {MakeNativeType("interval", TypeKind::kInterval),
                             {"infinity", "-infinity", "9223372036854775807 us"}});
}

// Writes pgoutput's messages for a MakeKeyedTable() whose values are sent as text.
class Message {
 public:
  static constexpr uint32_t kRelation = 16'384;
  static constexpr uint32_t kType = 25;

  explicit Message(char tag) : bytes_(1, tag) {}

  static Message Begin(Lsn commit) {
    return Message('B').Add(commit).Add(int64_t{0}).Add(uint32_t{700});
  }
  static Message Commit(Lsn commit) {
    return Message('C').Add('\0').Add(commit).Add(commit + 10).Add(int64_t{0});
  }
  static Message Relation(const std::vector<std::string>& columns) {
    Message message = ForRelation('R').AddName("public").AddName("items").Add('d');
    message.Add(static_cast<uint16_t>(columns.size()));
    for (const std::string& name : columns) {
      message.Add<uint8_t>(name == "id" ? 1 : 0).AddName(name).Add(kType).Add(int32_t{-1});
    }
    return message;
  }
  static Message ForRelation(char tag) { return Message(tag).Add(kRelation); }

  template <typename Int>
  Message& Add(Int value) {
    AppendBigEndian(bytes_, value);
    return *this;
  }

  Message& AddTuple(char kind, const std::string& line) {
    const std::vector<std::string> values = Split(line, '|');
    Add(kind).Add(static_cast<uint16_t>(values.size()));
    for (const std::string& value : values) {
      if (value == kNull || value == kAbsent) {
        Add(value == kNull ? 'n' : 'u');
      } else {
        Add('t').Add(static_cast<uint32_t>(value.size())).bytes_ += value;
      }
    }
    return *this;
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  Message& AddName(const std::string& name) {
    bytes_ += name;
    return Add('\0');
  }

  std::string bytes_;
};

struct DecoderFixture {
  static std::vector<TableState> MakeTables() {
    TableSchema schema = *MakeKeyedTable();
    schema.id = std::to_string(Message::kRelation);
    for (Column& column : schema.columns)
      column.encoding = postgres::FormatTypeEncoding(Message::kType, -1);
    return {{.schema = std::make_shared<const TableSchema>(schema),
             .snapshot_position = postgres::MakePosition(0)}};
  }

  // Returns all the changes so far.
  Events DecodeMessages(std::span<const Message> messages) {
    for (const Message& message : messages) decoder.Decode(message.bytes(), batch);
    decoder.SetBatchPosition(batch);
    Events events;
    for (const Change& change : batch.changes)
      events.push_back(MakeEvent(*tables[0].schema, change));
    return events;
  }

  std::vector<TableState> tables = MakeTables();
  postgres::StreamAnomalies seen;
  postgres::PgoutputDecoder decoder{tables, /*from=*/100, /*until=*/300, seen};
  Batch batch;
};

std::vector<Message> MakeTransactionMessages(Lsn commit) {
  return {Message::Begin(commit),
          Message::Relation({"id", "a", "b"}),
          Message::ForRelation('I').AddTuple('N', "1|a|NULL"),
          Message::ForRelation('U').AddTuple('N', "1||?"),
          Message::ForRelation('U').AddTuple('K', "1|NULL|NULL").AddTuple('N', "2|?|c"),
          Message::ForRelation('U').AddTuple('O', "2|long|c").AddTuple('N', "2|?|d"),
          Message::ForRelation('D').AddTuple('K', "2|NULL|NULL"),
          Message('T').Add(uint32_t{1}).Add('\0').Add(Message::kRelation),
          Message::Commit(commit)};
}

TEST(Pgoutput, DistinguishesNullFromAbsentAndEndsAtCommit) {
  const std::vector<Message> messages = MakeTransactionMessages(200);
  DecoderFixture fixture;
  fixture.DecodeMessages(std::span(messages).first(3));
  EXPECT_FALSE(fixture.batch.complete);
  EXPECT_EQ(fixture.DecodeMessages(std::span(messages).subspan(3)),
            (Events{Insert("1|a|NULL"), Update("1||?"), Update("1|?|?", "2|?|c"),
                    Update("2|long|c", "2|long|d"), Delete("2|?|?"), Truncate()}));
  EXPECT_TRUE(fixture.batch.complete);
  EXPECT_EQ(fixture.batch.end, postgres::MakePosition(210));
}

TEST(Pgoutput, SkipsTransactionsOutsideItsBounds) {
  for (const Lsn commit : {99, 100, 299, 300}) {
    EXPECT_EQ(DecoderFixture().DecodeMessages(MakeTransactionMessages(commit)).empty(),
              commit == 99 || commit == 300)
        << commit;
  }
}

TEST(Pgoutput, RejectsTruncatedMessage) {
  const std::vector<Message> messages = MakeTransactionMessages(200);
  for (size_t cut = 0; cut < messages.size(); ++cut) {
    const std::string& whole = messages[cut].bytes();
    // Begin and Commit messages end in fields that the decoder does not read.
    const size_t unneeded = whole[0] == 'B' || whole[0] == 'C' ? sizeof(int64_t) : 0;
    for (size_t size = 0; size < whole.size() - unneeded; ++size) {
      DecoderFixture fixture;
      const Events before = fixture.DecodeMessages(std::span(messages).first(cut));
      EXPECT_THROW(fixture.decoder.Decode(whole.substr(0, size), fixture.batch), Error)
          << size << " bytes of message " << cut;
      EXPECT_EQ(fixture.DecodeMessages({}), before);
    }
  }
}

TEST(Pgoutput, RejectsMessageThatDoesNotMatchTable) {
  const auto feed = [](const std::vector<std::string>& columns, const Message& message) {
    return [=] {
      DecoderFixture().DecodeMessages({{Message::Begin(200), Message::Relation(columns), message}});
    };
  };
  const std::vector<std::string> all = {"id", "a", "b"};
  EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"unknown kind"}, feed(all, Message('Z'))));
  EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"other columns"},
                          feed(all, Message::ForRelation('I').AddTuple('N', "1|a|b|c"))));
}

TEST(Pgoutput, SkipsMismatchedTableAndRequestsCatalogRefresh) {
  const std::tuple<std::vector<std::string>, Message, const char*> cases[] = {
      {{"id", "a"}, Message::ForRelation('I').AddTuple('N', "1|a"), "column b"},
      {{"id", "b", "a"}, Message::ForRelation('I').AddTuple('N', "1|b|a"), "column a"},
      {{"id", "a", "b"},
       Message::ForRelation('D').AddTuple('K', "NULL|a|b"),
       "is missing the key"}};
  for (const auto& [columns, message, reason] : cases) {
    DecoderFixture fixture;
    fixture.DecodeMessages({{Message::Begin(200), Message::Relation(columns)}});
    fixture.decoder.TakeCatalogStaleFlag();
    EXPECT_EQ(fixture.DecodeMessages({{message, Message::Commit(200)}}), Events());
    EXPECT_TRUE(fixture.decoder.TakeCatalogStaleFlag());
    EXPECT_EQ(fixture.DecodeMessages(MakeTransactionMessages(250)), Events());
    EXPECT_TRUE(
        ContainsAll(fixture.seen.schema_mismatches.at(fixture.tables[0].schema->id), {reason}));
  }
}

// A Url only parses: nothing here connects.
TEST(PostgresUrl, HidesPasswordAndDetectsLocalHost) {
  const struct {
    const char* text;
    const char* display;
    bool local;
  } cases[] = {
      {"postgres://u:s3cret@127.0.0.1:1/d", "postgres://u@127.0.0.1:1/d", true},
      {"postgresql://u@LOCALHOST:1/d?password=s3cret", "postgres://u@LOCALHOST:1/d", true},
      {"postgres://u:s3%40cret@:1/d?host=/run", "postgres://u@/run:1/d", true},
      {"postgres://u:s3cret@127.0.0.1.invalid:1/d", "postgres://u@127.0.0.1.invalid:1/d", false},
      {"postgres://u@localhost:1,db.invalid:2/d", "postgres://u@localhost,db.invalid:1,2/d", false},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(postgres::Url(c.text).display(), c.display);
    EXPECT_EQ(postgres::Url(c.text).local(), c.local) << c.text;
  }
}

TEST(PostgresUrl, MalformedUrlIsRejectedWithoutItsPassword) {
  for (const char* text :
       {"postgres://u:s3cret%zz@localhost/d", "postgres://u:x@s3cret@localhost/d",
        "postgres://u:1/s3cret@localhost/d", "postgres://u:s3cret/d", "postgres://u:s3cret@[::1/d",
        "postgres://u:x@y?s3cret@localhost/d", "postgres://localhost/d?password=x&s3cret",
        "postgres://localhost/d?password=x=s3cret", "postgres://localhost/d?pasword=s3cret"}) {
    try {
      ADD_FAILURE() << text << " is taken for " << postgres::Url(text).display();
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kUsage);
      EXPECT_FALSE(ContainsAll(error.what(), {"s3cret"})) << error.what();
    }
  }
}

}  // namespace
}  // namespace tailrace::test
