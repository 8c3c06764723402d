#include "engine/batch/key_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "common/bytes.h"

namespace tailrace {
namespace {

// The keys are scattered across a batch's memory, so they are sorted by one 8-byte word at a time,
// which is cached in the Entry.
class PrefixKeySorter {
 public:
  explicit PrefixKeySorter(std::span<const std::string_view> keys)
      : keys_(keys), ranks_(keys.size()) {}

  std::vector<uint32_t> Run() && {
    std::vector<Entry> entries(keys_.size());
    for (uint32_t index = 0; index < entries.size(); ++index) entries[index].index = index;
    RankByWords(entries, 0);
    return std::move(ranks_);
  }

 private:
  static constexpr size_t kWordBytes = sizeof(uint64_t);
  static constexpr size_t kMaxRadixBytes = 8 * kWordBytes;  // Bounds the recursion.
  static constexpr size_t kMinRadixEntries = 64;  // A comparison sort is faster below this.

  struct Entry {
    uint64_t word;
    uint32_t index;
  };

  // The keys of `entries`, padded with zeros, must be equal up to `offset`.
  void RankByWords(std::span<Entry> entries, size_t offset) {
    if (entries.size() < kMinRadixEntries || offset >= kMaxRadixBytes)
      return RankByFullKey(entries);
    const size_t size = keys_[entries[0].index].size();
    bool word_decides = size <= offset + kWordBytes;
    for (Entry& entry : entries) {
      entry.word = LoadWord(keys_[entry.index], offset);
      word_decides = word_decides && keys_[entry.index].size() == size;
    }
    SortByWord(entries);
    while (!entries.empty()) {
      const std::span<Entry> equal_run = TakeEqualRun(entries, &Entry::word);
      if (word_decides || equal_run.size() == 1) {
        AssignNextRank(equal_run);
      } else {
        RankByWords(equal_run, offset + kWordBytes);
      }
    }
  }

  void RankByFullKey(std::span<Entry> entries) {
    const auto get_key = [this](const Entry& entry) { return keys_[entry.index]; };
    std::ranges::sort(entries, {}, get_key);
    while (!entries.empty()) AssignNextRank(TakeEqualRun(entries, get_key));
  }

  void AssignNextRank(std::span<const Entry> equals) {
    for (const Entry& entry : equals) ranks_[entry.index] = next_rank_;
    ++next_rank_;
  }

  // Removes and returns the leading run of `entries` for which the projection `value` is equal.
  static std::span<Entry> TakeEqualRun(std::span<Entry>& entries, const auto& value) {
    size_t count = 1;
    while (count < entries.size() &&
           std::invoke(value, entries[count]) == std::invoke(value, entries[0]))
      ++count;
    return std::exchange(entries, entries.subspan(count)).first(count);
  }

  // Loads the word at `offset`, padded with zeros.
  static uint64_t LoadWord(std::string_view key, size_t offset) {
    if (key.size() >= offset + kWordBytes) return LoadBigEndian<uint64_t>(&key[offset]);
    uint64_t word = 0;
    for (size_t index = offset; index < offset + kWordBytes; ++index)
      word = (word << 8) | (index < key.size() ? static_cast<uint8_t>(key[index]) : 0);
    return word;
  }

  // Radix sort that skips the bits common to all entries.
  static void SortByWord(std::span<Entry> entries) {
    constexpr uint64_t kDigit = 0xFF;
    uint64_t unsorted_bits = 0;
    for (const Entry& entry : entries) unsorted_bits |= entry.word ^ entries[0].word;
    if (unsorted_bits == 0) return;
    std::vector<Entry> buffer(entries.size());
    std::span<Entry> from = entries;
    for (std::span<Entry> to = buffer; unsorted_bits != 0; std::swap(from, to)) {
      const int shift = std::countr_zero(unsorted_bits);
      unsorted_bits &= ~(kDigit << shift);
      std::array<uint32_t, kDigit + 1> offsets{};
      for (const Entry& entry : from) ++offsets[(entry.word >> shift) & kDigit];
      std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), uint32_t{0});
      for (const Entry& entry : from) to[offsets[(entry.word >> shift) & kDigit]++] = entry;
    }
    if (from.data() != entries.data()) std::ranges::copy(from, entries.begin());
  }

  std::span<const std::string_view> keys_;
  std::vector<uint32_t> ranks_;
  uint32_t next_rank_ = 0;
};

}  // namespace

std::vector<uint32_t> ComputeRanks(std::span<const std::string_view> keys) {
  return PrefixKeySorter(keys).Run();
}

}  // namespace tailrace
