#pragma once

#include <span>
#include <string>
#include <vector>

#include "feed/event_batch.h"
#include "feed/feed_state.h"
#include "feed/schema_inference.h"
#include "model/schema/table_selection.h"

// --exclude and --exclude-columns for a feed, whose tables are known only once they have events.
namespace tailrace::feed {

bool IsTableSelected(const TableName& table, const TableSelection& selection);
// Returns the tables for which an online schema change tool could name a shadow table `table`,
// longest name first.
std::vector<TableName> ListShadowedTables(const TableName& table);
// Returns true if `table` is excluded because it may be a shadow table of a table with exclusions.
bool IsExcludedShadowTable(const TableName& table, const TableSelection& selection);
bool IsColumnSelected(const TableName& table, const std::string& column,
                      const TableSelection& selection);
// Returns true if no option filters tables or columns, so a raw message contains nothing excluded.
bool SelectsEverything(const TableSelection& selection);
// Returns true if `selection` may include a table that `earlier` did not.
bool MaySelectMoreTables(const TableSelection& earlier, const TableSelection& selection);

// Records in `state` the exclusions that `table` matches.
void RecordMatches(const TableName& table, const TableSelection& selection, FeedState& state);
// Records in `state` the exclusions that the batch's tables match, and the batch's renames of
// excluded tables and columns.
void RecordExclusions(const EventBatch& event_batch, const TableSelection& selection,
                      FeedState& state);
// Records `change` in `state` if it renames an excluded table or column.
void RecordRename(const formats::DdlChange& change, const TableSelection& selection,
                  FeedState& state);
// Returns `selection` with exclusions for the new names of what `state` records as renamed.
TableSelection ApplyRenames(TableSelection selection, const FeedState& state);

// Adds an error to each table that would copy what a misspelled exclusion was meant to exclude.
// Returns warnings for other excluded columns that no event has had so far. `earlier` is the stored
// selection. Call RecordExclusions() on `state` first.
std::vector<std::string> CheckExclusions(std::span<InferredTable> inferred_tables,
                                         const TableSelection& selection,
                                         const TableSelection& earlier, const FeedState& state);

// Logs a warning for each table pattern of an exclusion that no event has matched.
void WarnOfUnmatchedExclusions(const PipelineState& state, Logger& log);

}  // namespace tailrace::feed
