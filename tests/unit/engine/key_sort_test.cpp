#include "engine/batch/key_sort.h"

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "support/table_model.h"

namespace tailrace::test {
namespace {

std::vector<uint32_t> ComputeExpectedRanks(const std::vector<std::string>& keys) {
  std::map<std::string, uint32_t> distinct;
  for (const std::string& key : keys) distinct[key] = 0;
  for (uint32_t next = 0; auto& [key, rank] : distinct) rank = next++;
  std::vector<uint32_t> ranks;
  ranks.reserve(keys.size());
  for (const std::string& key : keys) ranks.push_back(distinct[key]);
  return ranks;
}

// With a small alphabet, many keys are equal or differ only by trailing zero bytes.
std::vector<std::string> GenerateKeys(SeededRandom& random) {
  const std::string alphabet = std::string("\0\xFF\x01\x80", 4).substr(0, 1 + random.NextBelow(4));
  const std::string prefix(random.OneIn(2) ? 0 : random.NextBelow(80), 'p');
  const size_t max_length = random.NextBelow(20);
  const bool fixed_length = random.OneIn(2);
  std::vector<std::string> keys(random.NextBelow(1000), prefix);
  for (std::string& key : keys) {
    for (size_t remaining = fixed_length ? max_length : random.NextBelow(max_length + 1);
         remaining > 0; --remaining)
      key += alphabet[random.NextBelow(alphabet.size())];
  }
  return keys;
}

TEST(KeyRanks, MatchOrderedMap) {
  EXPECT_TRUE(ComputeRanks({}).empty());
  for (uint32_t seed = 1; seed <= 200; ++seed) {
    SeededRandom random(seed);
    const std::vector<std::string> keys = GenerateKeys(random);
    const std::vector<std::string_view> views(keys.begin(), keys.end());
    ASSERT_EQ(ComputeRanks(views), ComputeExpectedRanks(keys)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tailrace::test
