#include "model/state/pipeline_state.h"

#include <fmt/format.h>

#include "common/bytes.h"
#include "model/state/reject.h"
#include "model/state/serialization.h"

namespace tailrace {

// The strings below are the stored format.
// NOLINTBEGIN: the library's macros.
NLOHMANN_JSON_SERIALIZE_ENUM(TablePhase, {{TablePhase::kLoading, "copying"},
                                          {TablePhase::kStreaming, "following"}})
NLOHMANN_JSON_SERIALIZE_ENUM(LoadMode, {{LoadMode::kAdd, "add"},
                                        {LoadMode::kAppend, "append"},
                                        {LoadMode::kOverwrite, "overwrite"},
                                        {LoadMode::kMerge, "merge"},
                                        {LoadMode::kInsert, "insert"},
                                        {LoadMode::kUpdate, "update"},
                                        {LoadMode::kDelete, "delete"},
                                        {LoadMode::kSoftDelete, "mark"},
                                        {LoadMode::kReplace, "replace"},
                                        {LoadMode::kRebuild, "rebuild"},
                                        {LoadMode::kNone, "none"}})
// NOLINTEND

template <>
constexpr auto kStoredFields<Column> = std::tuple{
    RequiredField("id", &Column::id),
    RequiredField("name", &Column::name),
    RequiredField("type", &Column::type),
    RequiredField("nullable", &Column::nullable),
    RequiredField("identity", &Column::identity),
    RequiredField("expression", &Column::expression),
    RequiredField("computed_from", &Column::computed_from),
    RequiredField("locale", &Column::locale),
    RequiredField("encoding", &Column::encoding),
    RequiredField("labels", &Column::labels),
    OptionalField("source_expression", &Column::source_expression),
};

template <>
constexpr auto kStoredFields<SourceExpression> = std::tuple{
    RequiredField("sql", &SourceExpression::sql),
    RequiredField("inputs", &SourceExpression::inputs),
    RequiredField("is_logged", &SourceExpression::is_logged),
};

template <>
constexpr auto kStoredFields<ReplicationOptions> = std::tuple{
    RequiredField("marks_deletes", &ReplicationOptions::soft_deletes),
    RequiredField("loaded_at", &ReplicationOptions::loaded_at),
    RequiredField("raw_text", &ReplicationOptions::raw_text),
    RequiredField("any_bytes", &ReplicationOptions::allows_invalid_utf8),
    OptionalField("json_lines", &ReplicationOptions::json_lines),
};

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent lookup must find these.
static void to_json(Json& json, const SchemaHistory& history) {
  json = {{"until", history.until},
          {"names", history.names},
          {"forms", history.column_versions},
          {"dropped", history.dropped},
          {"fills", ToJson(history.backfill_values)}};
}
static void from_json(const Json& json, SchemaHistory& history) {
  json.at("until").get_to(history.until);
  json.at("names").get_to(history.names);
  json.at("forms").get_to(history.column_versions);
  json.at("dropped").get_to(history.dropped);
  history.backfill_values = ParseImage(json.at("fills").get<std::string>());
}
// NOLINTEND(misc-use-anonymous-namespace)

template <>
constexpr auto kStoredFields<LoadProgress> = std::tuple{
    RequiredField("since", &LoadProgress::snapshot_position),
    RequiredField("mark", &LoadProgress::resume_token),
    RequiredField("in_place", &LoadProgress::in_place),
    RequiredField("version", &LoadProgress::version),
};

template <>
constexpr auto kStoredFields<TableSchema> = std::tuple{
    RequiredField("id", &TableSchema::id),
    RequiredField("name", &TableSchema::name),
    RequiredField("columns", &TableSchema::columns),
    RequiredField("computed", &TableSchema::computed),
    RequiredField("key", &TableSchema::key),
    RequiredField("primary_key", &TableSchema::primary_key),
    RequiredField("primary_key_deferrable", &TableSchema::primary_key_deferrable),
    RequiredField("storage", &TableSchema::storage_fingerprint),
    RequiredField("treatment", &TableSchema::replication_options),
    RequiredField("left_out", &TableSchema::excluded_column_ids),
    RequiredField("past", &TableSchema::history),
};

template <>
constexpr auto kStoredFields<TableState> = std::tuple{
    RequiredField("schema", &TableState::schema),
    RequiredField("target", &TableState::target),
    RequiredField("phase", &TableState::phase),
    RequiredField("fill", &TableState::load_mode),
    RequiredField("created", &TableState::created),
    RequiredField("since", &TableState::snapshot_position),
    RequiredField("rows_copied", &TableState::rows_copied),
    RequiredField("set_aside", &TableState::suspension_reason),
    RequiredField("queue", &TableState::queue),
    RequiredField("draft", &TableState::load_progress),
    RequiredField("other_shape", &TableState::alternate_schema),
    OptionalField("dropped", &TableState::dropped),
    OptionalField("rejects_duplicate_keys", &TableState::rejects_duplicate_keys),
    OptionalField("former_targets", &TableState::former_targets),
    OptionalField("former_column_names", &TableState::former_column_names),
};

template <>
constexpr auto kStoredFields<TablePattern> = std::tuple{
    RequiredField("from", &TablePattern::from),
    RequiredField("to", &TablePattern::to),
};

template <>
constexpr auto kStoredFields<TableSelection> = std::tuple{
    RequiredField("tables", &TableSelection::tables),
    RequiredField("exclude", &TableSelection::exclude),
    RequiredField("schemas", &TableSelection::schemas),
    RequiredField("columns", &TableSelection::columns),
    RequiredField("exclude_columns", &TableSelection::exclude_columns),
    RequiredField("publication", &TableSelection::publication),
    RequiredField("keys", &TableSelection::keys),
    RequiredField("marks_deletes", &TableSelection::soft_deletes),
    RequiredField("loaded_at", &TableSelection::loaded_at),
    RequiredField("raw_text", &TableSelection::raw_text),
    OptionalField("json_lines", &TableSelection::json_lines),
    OptionalField("aliases", &TableSelection::aliases),
};

template <>
constexpr auto kStoredFields<SkippedTable> = std::tuple{
    RequiredField("source", &SkippedTable::source),
    RequiredField("target", &SkippedTable::target),
    RequiredField("reason", &SkippedTable::reason),
};

template <>
constexpr auto kStoredFields<Origin> = std::tuple{
    RequiredField("source_database_id", &Origin::source_database_id),
    RequiredField("target_database_id", &Origin::target_database_id),
    RequiredField("former_source_ids", &Origin::former_source_ids),
    RequiredField("former_target_ids", &Origin::former_target_ids),
    RequiredField("is_marked", &Origin::is_marked),
    RequiredField("target_is_clone", &Origin::target_is_clone),
    RequiredField("upstream_tables", &Origin::upstream_tables),
};

template <>
constexpr auto kStoredFields<PipelineDefinition> = std::tuple{
    RequiredField("id", &PipelineDefinition::id),
    RequiredField("source_identity", &PipelineDefinition::source_identity),
    RequiredField("source", &PipelineDefinition::source),
    RequiredField("selection", &PipelineDefinition::selection),
    OptionalField("origin", &PipelineDefinition::origin),
    OptionalField("allowed_risks", &PipelineDefinition::allowed_risks),
    OptionalField("skipped_tables", &PipelineDefinition::skipped_tables),
    OptionalField("applied_recopy", &PipelineDefinition::applied_recopy),
    OptionalField("last_error", &PipelineDefinition::last_error),
};

template <>
constexpr auto kStoredFields<Checkpoint> = std::tuple{
    RequiredField("position", &Checkpoint::position),
    NullField("pending"),
    RequiredField("as_of", &Checkpoint::as_of),
    RequiredField("written_at", &Checkpoint::written_at),
    RequiredField("changes", &Checkpoint::change_count),
    RequiredField("version", &Checkpoint::version),
    RequiredField("rejects", &Checkpoint::reject_count),
    OptionalField("generation", &Checkpoint::generation),
    OptionalField("epochs", &Checkpoint::epochs),
    OptionalField("feed_state", &Checkpoint::feed_state),
};

namespace {

// Stored, and so never reworded.
constexpr std::string_view kReloadReasonPrefix = "it needs a reload after ";

template <typename T>
T Parse(std::string_view json) {
  try {
    return Json::parse(json).get<T>();
  } catch (const Json::exception& error) {
    throw MakeCorruptStateError(error.what());
  }
}

}  // namespace

std::string ToJson(const PipelineDefinition& definition) { return DumpJson(definition); }
std::string ToJson(const Checkpoint& checkpoint) { return DumpJson(checkpoint); }
std::string ToJson(const TableState& table) { return DumpJson(table); }
std::string ToJson(const Position& position) { return DumpJson(position); }

PipelineDefinition ParseDefinition(std::string_view json) {
  return Parse<PipelineDefinition>(json);
}
Checkpoint ParseCheckpoint(std::string_view json) { return Parse<Checkpoint>(json); }
TableState ParseTableState(std::string_view json) { return Parse<TableState>(json); }
Position ParsePosition(std::string_view json) { return Parse<Position>(json); }

TableName TableState::GetShadowTableName() const {
  return {target.schema, fmt::format("_tailrace_load_{:016x}", StableHash(queue + target.table))};
}

bool NeedsReload(const TableState& table) {
  return table.suspension_reason.starts_with(kReloadReasonPrefix);
}

std::string FormatReloadReason(std::string_view cause) {
  return fmt::format("{}{}", kReloadReasonPrefix, cause);
}

Error MakeCorruptStateError(std::string_view cause) {
  return {ErrorKind::kFatal,
          Diagnostic{
              .message = fmt::format("the pipeline's state is corrupt: {}", cause),
              .hint = "restore the target's _tailrace tables or topic from a backup; or drop them, "
                      "drop the slot with `tailrace slots SOURCE --drop NAME`, and start "
                      "again with --mode replace",
              .code = ErrorCode::kCorruptState}};
}

void CheckStateFormat(std::string_view pipeline, int64_t format) {
  if (format <= kStateFormat) return;
  throw Error(
      ErrorKind::kFatal,
      {.message = fmt::format("pipeline '{}' has its state in format version {}, from a newer "
                              "tailrace; this one reads up to version {}",
                              pipeline, format, kStateFormat),
       .hint = "upgrade tailrace",
       .code = ErrorCode::kNewerFormat});
}

}  // namespace tailrace
