#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/state/pipeline_state.h"

// Each target transaction of a pipeline starts with an origin marker, which the target's own change
// log carries. The marker lists the pipeline's mappings from source tables to target tables. A
// pipeline that reads that log skips the transaction's changes to each table that it maps back.
namespace tailrace {

// Identifies a marker among the other records of a log.
inline constexpr std::string_view kOriginMarkerName = "_tailrace_origin";

// Returns space-separated hexadecimal hashes, one for each table's mapping from its source name to
// its target name. It is empty if the source has no database id.
std::string BuildOriginMarker(const PipelineState& state);

// Tells a log reader which changes of the current transaction came from the pipeline's target.
class EchoFilter {
 public:
  EchoFilter() = default;
  // With an empty `target_database_ids`, no change is an echo.
  EchoFilter(std::span<const TableState> tables, const DatabaseIds& target_database_ids);

  void BeginTransaction() { marker_.clear(); }
  void SetMarker(std::string_view marker) { marker_ = marker; }
  [[nodiscard]] bool IsEcho(size_t table_index) const {
    return !marker_.empty() && table_index < mapping_hashes_.size() &&
           std::ranges::any_of(
               mapping_hashes_[table_index],
               [&](const std::string& hash) { return marker_.contains(hash); });
  }

 private:
  // The hashes of each table's reverse mappings, for each of its names and each target database id.
  std::vector<std::vector<std::string>> mapping_hashes_;
  std::string marker_;
};

}  // namespace tailrace
