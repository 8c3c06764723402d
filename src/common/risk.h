#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>

namespace tailrace {

// A failed safety check that the user can override with --allow.
enum class Risk : uint8_t {
  kTargetTriggers,
  kNonTransactionalTarget,
  kDanglingLargeObjects,
  kPartialHistory,
  kBinlogFilters,
  kSessionPooler,
  kBlockingReads,
  kDefaultForNull,
};

// The values of --allow, indexed by Risk. They are also the stored form.
inline constexpr std::array kRiskNames{
    "target-triggers", "non-transactional-target", "dangling-large-objects", "partial-history",
    "binlog-filters",  "session-pooler",           "blocking-reads",         "default-for-null"};

using RiskNames = std::set<std::string>;

// Returns the option that accepts `risk`, such as "--allow target-triggers", for a Diagnostic's
// hint.
inline std::string FormatAllowOption(Risk risk) {
  return std::string("--allow ") + kRiskNames.at(static_cast<size_t>(risk));
}

// The risks that the command line and the pipeline's stored state accept. Thread-safe.
class AllowedRisks {
 public:
  void Add(const RiskNames& names) {
    const std::scoped_lock lock(mutex_);
    names_.insert(names.begin(), names.end());
  }
  [[nodiscard]] RiskNames GetNames() const {
    const std::scoped_lock lock(mutex_);
    return names_;
  }

 private:
  mutable std::mutex mutex_;
  RiskNames names_;
};

}  // namespace tailrace
