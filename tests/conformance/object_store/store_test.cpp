// TAILRACE_TEST_STORE names an empty root.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "stores/location.h"

namespace tailrace::stores {
namespace {

using Names = std::vector<std::string>;

class StderrLogger final : public Logger {
 public:
  void Info(std::string_view message) override { std::cerr << message << '\n'; }
  void Warn(std::string_view message) override { Info(message); }
};

std::string MakeRandomBytes(size_t size) {
  std::string bytes(size, '\0');
  uint32_t state = 1;
  for (char& byte : bytes) byte = static_cast<char>((state = (state * 1664525) + 1013904223) >> 24);
  return bytes;
}

class Store : public testing::Test {
 protected:
  void SetUp() override {
    const char* url = std::getenv("TAILRACE_TEST_STORE");
    ASSERT_NE(url, nullptr) << "run this through tests/e2e/connectors/lake/test_object_stores.py";
    std::signal(SIGPIPE, SIG_IGN);  // As the program does.
    store = ParseLocation(url).value().open(context);
  }

  void Write(const std::string& name, std::string_view bytes) {
    const FileHandle temporary_file = store->CreateUploadFile(name);
    temporary_file.Write(bytes);
    store->Upload(name, temporary_file);
  }

  std::optional<std::string> Read(const std::string& name) {
    const std::optional<FileHandle> file = store->Download(name);
    if (!file) return std::nullopt;
    std::string bytes;
    file->Read(0, file->size(), bytes);
    return bytes;
  }

  Names ListSorted(const std::string& prefix, size_t max_count = SIZE_MAX) {
    Names names = store->List(prefix, max_count);
    std::ranges::sort(names);
    return names;
  }

  // Reads the object back, as callers must: a swap whose response was lost reports a failed
  // precondition.
  std::optional<std::string> Swap(const std::string& name, const std::string& bytes,
                                  const std::string& version) {
    if (auto written = store->CompareAndSwap(name, bytes, version)) return written;
    const std::optional<Object> object = store->Get(name);
    return object && object->bytes == bytes ? std::optional(object->version) : std::nullopt;
  }

  StderrLogger logger;
  Context context{.log = &logger};
  std::unique_ptr<ObjectStore> store;
};

TEST_F(Store, SwapsOnlyTheCurrentVersion) {
  const std::string first = Swap("swap/state", "one", "").value();
  EXPECT_EQ(store->Get("swap/state").value().version, first);
  EXPECT_FALSE(Swap("swap/state", "again", ""));
  const std::string second = Swap("swap/state", "two", first).value();
  EXPECT_FALSE(Swap("swap/state", "stale", first));
  EXPECT_EQ(store->Get("swap/state").value().bytes, "two");
  EXPECT_EQ(ListSorted("swap/"), Names{"swap/state"});
  store->Remove("swap/state");
  EXPECT_FALSE(Swap("swap/state", "gone", second));
  EXPECT_EQ(ListSorted("swap/"), Names{});
}

TEST_F(Store, AllowsOneOfSeveralConcurrentSwaps) {
  std::string version;
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> winners = 0;
    {
      std::jthread threads[4];
      for (int number = 10 * round; std::jthread& thread : threads) {
        thread = std::jthread([&, bytes = std::to_string(number++)] {
          if (Swap("race/state", bytes, version)) ++winners;
        });
      }
    }
    EXPECT_EQ(winners, 1);
    version = store->Get("race/state").value().version;
  }
}

TEST_F(Store, ReportsMissingObject) {
  EXPECT_FALSE(store->Get("none/a"));
  EXPECT_FALSE(store->Download("none/a"));
  EXPECT_FALSE(store->Move("none/a", "none/b"));
  store->Remove("none/a");
  EXPECT_EQ(ListSorted("none/"), Names{});
}

TEST_F(Store, KeepsEveryByteThroughAMove) {
  for (const size_t size : {0, 1, 70'000, 1'500'001}) {
    const std::string bytes = MakeRandomBytes(size);
    Write("move/from", bytes);
    EXPECT_TRUE(store->Move("move/from", "move/deep/to"));
    EXPECT_TRUE(Read("move/deep/to") == bytes) << size;
    EXPECT_EQ(ListSorted("move/"), Names{"move/deep/to"});
  }
}

TEST_F(Store, AllowsConcurrentIdenticalMoves) {
  const std::string bytes = MakeRandomBytes(100'000);
  Write("twice/from", bytes);
  {
    const std::jthread other([&] { store->Move("twice/from", "twice/to"); });
    store->Move("twice/from", "twice/to");
    EXPECT_TRUE(Read("twice/to") == bytes);
  }
  EXPECT_EQ(ListSorted("twice/"), Names{"twice/to"});
}

TEST_F(Store, PreservesSpecialCharactersInNames) {
  for (const std::string name : {"day=1%2F2~", "100% é漢😀", "a+b&c<d>'\"?#;"}) {
    const std::string prefix = "names/" + name + "/";
    Write(prefix + name, name);
    EXPECT_TRUE(store->Move(prefix + name, prefix + name + "2"));
    EXPECT_EQ(ListSorted(prefix), Names{prefix + name + "2"});
    EXPECT_EQ(Read(prefix + name + "2"), name);
  }
}

TEST_F(Store, ListsPrefixRecursively) {
  for (const char* name : {"list/a/1", "list/a/b/2", "list/a/b/3", "list/ab"}) Write(name, "");
  EXPECT_EQ(ListSorted("list/a/"), (Names{"list/a/1", "list/a/b/2", "list/a/b/3"}));
  EXPECT_EQ(ListSorted("list/a/", 2).size(), 2);
  EXPECT_EQ(ListSorted("list/a/", 0).size(), 0);
}

// Each test performs one operation and prints the result, which
// tests/e2e/connectors/lake/test_object_stores.py checks.
class Trial : public Store {
 protected:
  static void Report(const std::function<void()>& action) try {
    action();
    std::cout << "> done\n";
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    std::cout << (kind == ErrorKind::kTransient ? "> transient: "
                  : kind == ErrorKind::kStopped ? "> stopped: "
                                                : "> fatal: ")
              << error.what() << '\n';
  }
};

TEST_F(Trial, Get) {
  Report([&] { std::cout << Read("a").value_or("nothing") << '\n'; });
}

TEST_F(Trial, Swap) {
  Report([&] { Swap("a", "new", store->Get("a").value_or(Object()).version).value(); });
}

TEST_F(Trial, Upload) {
  Report([&] { Write("a", MakeRandomBytes(200'000)); });
}

TEST_F(Trial, Large) {
  const std::string chunk = MakeRandomBytes(1 << 20);
  const int chunk_count = std::stoi(store->Get("megabytes").value().bytes);
  const FileHandle temporary_file = store->CreateUploadFile("a");
  for (int count = 0; count < chunk_count; ++count) temporary_file.Write(chunk);
  Report([&] {
    store->Upload("a", temporary_file);
    store->Move("a", "b");
    const FileHandle copy = store->Download("b").value();
    ASSERT_EQ(copy.size(), temporary_file.size());
    for (uint64_t offset = 0; offset < copy.size(); offset += chunk.size()) {
      std::string bytes;
      copy.Read(offset, chunk.size(), bytes);
      ASSERT_TRUE(bytes == chunk);
    }
  });
}

TEST_F(Trial, Move) {
  Report([&] { std::cout << (store->Move("a", "b") ? "moved\n" : "nothing\n"); });
}

TEST_F(Trial, List) {
  Report([&] { std::cout << ListSorted("", 100).size() << " names\n"; });
}

TEST_F(Trial, Stop) {
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(Duration(200));
    context.stop.request_stop();
  });
  Report([&] { store->Get("a"); });
}

TEST(ParseLocation, NormalizesRoot) {
  const struct {
    const char *text, *display;
  } cases[] = {
      {"s3://lake", "s3://lake/"},
      {"s3://lake/a/b%20", "s3://lake/a/b%20/"},
      {"s3://lake/a/?region=eu-west-1&endpoint=http://127.0.0.1:1/", "s3://lake/a/"},
      {"gs://my.lake/a?attempts=3&timeout=5", "gs://my.lake/a/"},
      {"abfss://lake@Shop.dfs.core.windows.net/a", "abfss://lake@shop.dfs.core.windows.net/a/"},
  };
  for (const auto& c : cases) {
    const Location location = ParseLocation(c.text).value();
    EXPECT_EQ(location.display, c.display);
    EXPECT_EQ(location.instance, ParseLocation(c.display).value().instance);
    EXPECT_FALSE(location.directory);
  }
  EXPECT_FALSE(ParseLocation("postgres://host/"));
  EXPECT_FALSE(ParseLocation("shop.duckdb"));
}

TEST(ParseLocation, ReportsErrorsWithoutSecrets) {
  const struct {
    const char *text, *expected_message;
  } cases[] = {
      {"s3://", "no valid bucket"},
      {"gs:///a", "no valid bucket"},
      {"s3://my lake/a", "no valid bucket"},
      {"s3://lake/a//b", "has // in its prefix"},
      {"s3://lake/a/..", "has /../ in its prefix"},
      {"s3://lake/\xff", "not UTF-8"},
      {"s3://key:hush/1@lake/a", "AWS_SECRET_ACCESS_KEY"},
      {"s3://hush@lake/a", "AWS_SECRET_ACCESS_KEY"},
      {"s3://127.0.0.1:9000/lake", "?endpoint="},
      {"s3://lake?secret_key=hush", "AWS_SECRET_ACCESS_KEY"},
      {"s3://lake?endpoint=http://me:hush@host", "without credentials"},
      {"s3://lake?endpoint=host:9000", "https://HOST:PORT"},
      {"s3://lake?region=", "bad region"},
      {"s3://lake?attempts=0", "above 0"},
      {"gs://lake?region=eu", "an option other than"},
      {"abfss://lake/a", "CONTAINER@ACCOUNT"},
      {"abfss://lake@shop/a", "no valid account"},
      {"abfss://lake@shop.dfs.core.windows.net/a?sv=1&sig=hush", "AZURE_STORAGE_SAS_TOKEN"},
  };
  for (const auto& c : cases) {
    try {
      ParseLocation(c.text);
      ADD_FAILURE() << c.text;
    } catch (const Error& error) {
      const std::string text = error.what();
      EXPECT_EQ(error.kind(), ErrorKind::kUsage);
      EXPECT_NE(text.find(c.expected_message), std::string::npos) << text;
      EXPECT_EQ(text.find("hush"), std::string::npos) << text;
    }
  }
}

}  // namespace
}  // namespace tailrace::stores
