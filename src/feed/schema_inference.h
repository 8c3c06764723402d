#pragma once

#include <map>
#include <span>
#include <vector>

#include "feed/event_batch.h"
#include "model/schema/table_selection.h"
#include "model/spi/target.h"
#include "model/state/pipeline_state.h"

// Schema inference for a feed's tables. Columns are only added, and types are only widened.
namespace tailrace::feed {

// Column::encoding value: the type comes from the target column, and text is parsed as that type.
inline constexpr const char* kAdoptedEncoding = "adopted";
// Like kAdoptedEncoding, for values in Debezium's encodings. See adopted_types.h.
inline constexpr const char* kAdoptedDebeziumEncoding = "adopted debezium";
// Column::encoding value: a decimal key whose values are written without insignificant zeros.
inline constexpr const char* kTrimmedEncoding = "trimmed";

inline bool IsAdopted(const Column& column) {
  return column.encoding.starts_with(kAdoptedEncoding);
}

struct InferredTable {
  TableSchema schema;
  TableName target;
  const TableState* stored = nullptr;
  const ObservedSchema* observed = nullptr;
  bool is_stale_epoch = false;    // `observed` belongs to a superseded epoch.
  bool may_share_target = false;  // The user mapped the table to `target` explicitly.
  Diagnostics diagnostics;

  void AddError(std::string message, std::string hint) {
    diagnostics.push_back({std::move(message), {.table = schema.name.ToString()}, std::move(hint)});
  }
};

// Returns the selected tables among `stored` and `observed_schemas`, without keys. Tables that
// share a target get the same columns. The arguments must outlive the result.
std::vector<InferredTable> InferTables(std::span<const TableState> stored,
                                       std::span<const ObservedSchema> observed_schemas,
                                       const TableSelection& selection, const TargetInfo& target);

// Gives new columns the types of an existing target table if the events have only untyped values.
void AdoptTypes(InferredTable& inferred, const TargetTableInspection& existing,
                const TargetInfo& target);

// `existing` is null unless the table is new to the pipeline.
void ChooseKey(InferredTable& inferred, const TableSelection& selection,
               const TargetTableInspection* existing, const TargetInfo& target);

// Marks decimal key columns with kTrimmedEncoding, so that 1.50 and 1.5 identify the same row.
// `copied`, which may be null, has the columns that the target already stores untrimmed.
void MarkDecimalKeys(TableSchema& table, const TableSchema* copied);

}  // namespace tailrace::feed
