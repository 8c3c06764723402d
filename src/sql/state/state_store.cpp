#include "sql/state/state_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "engine/connector_support/pipeline_lock.h"
#include "sql/state/metadata_table.h"

namespace tailrace::sql {

template <typename... Values>
std::string SqlStateStore::FormatSql(std::string_view pattern, const Values&... values) const {
  return fmt::format(fmt::runtime(QuoteIdentifiers(dialect_, pattern)), values...);
}

SqlStateStore::SqlStateStore(Session& session, StatementBatch& statement_batch,
                             StateStoreOptions options)
    : session_(session),
      statement_batch_(statement_batch),
      options_(std::move(options)),
      schema_(options_.schema.value_or(options_.fallback_schema)) {
  if (schema_.empty()) schema_ = session.info().default_schema;
}

std::vector<SqlStateStore::PipelineLocation> SqlStateStore::FindPipelines() {
  std::vector<PipelineLocation> locations;
  for (const std::string& schema : session_.FindSchemasWithTable(kPipelinesTable)) {
    // Every state format version has these two columns.
    for (const auto& row : session_.Query(FormatSql(
             "SELECT `name`, format_version FROM {} ORDER BY 1", QuotePipelinesTable(schema)))) {
      locations.push_back({schema, row[0], ParseIntegerOrZero(row[1])});
    }
  }
  return locations;
}

PipelineState SqlStateStore::ReadState(const PipelineLocation& location, int64_t& revision) {
  CheckStateFormat(location.pipeline, location.format);
  // Uses one statement, so that a reader without the pipeline lock sees a consistent state.
  const TextRows rows = session_.Query(FormatSql(
      "SELECT p.revision, p.`definition`, p.`checkpoint`, t.`state` FROM {} p LEFT JOIN {} t ON "
      "t.pipeline = p.`name` WHERE p.`name` = {}",
      QuotePipelinesTable(location.schema), QuoteTableStatesTable(location.schema),
      dialect_.QuoteLiteral(location.pipeline)));
  PipelineState state{.name = location.pipeline};
  if (rows.empty()) return state;
  revision = ParseIntegerOrZero(rows[0][0]);
  state.definition = ParseDefinition(rows[0][1]);
  state.checkpoint = ParseCheckpoint(rows[0][2]);
  for (const auto& row : rows) {
    if (!row[3].empty()) state.tables.push_back(ParseTableState(row[3]));
  }
  std::ranges::sort(state.tables, {}, [](const TableState& t) { return t.schema->name; });
  return state;
}

std::optional<PipelineState> SqlStateStore::Load() {
  std::optional<PipelineState> state;
  revision_ = 0;
  for (const PipelineLocation& location : FindPipelines()) {
    if (location.pipeline != options_.pipeline) continue;
    if (options_.schema && NormalizeName({*options_.schema}) != NormalizeName({location.schema})) {
      ThrowIfAnyError(
          {{.message = fmt::format("pipeline '{}' keeps its state in schema {}, not {}",
                                   location.pipeline, location.schema, *options_.schema),
            .hint = "remove --staging-schema, or give a new pipeline its own --name"}});
    }
    schema_ = location.schema;
    state = ReadState(location, revision_);
  }
  return state;
}

std::vector<PipelineState> SqlStateStore::LoadAll() {
  int64_t revision = 0;
  return MapToVector(FindPipelines(), [&](const PipelineLocation& location) {
    return ReadState(location, revision);
  });
}

std::optional<PipelineState> SqlStateStore::Lock() {
  const TextRows rows = session_.Query(
      FormatSql("SELECT revision, `definition`, `checkpoint` FROM {} WHERE `name` = {} FOR UPDATE",
                QuotePipelinesTable(schema_), name_));
  if (rows.empty()) return std::nullopt;
  revision_ = ParseIntegerOrZero(rows[0][0]);
  return PipelineState{options_.pipeline, ParseDefinition(rows[0][1]), ParseCheckpoint(rows[0][2])};
}

Diagnostics SqlStateStore::CheckWritable() {
  if (revision_ != 0 || !options_.needs_state) return {};
  const auto existing = session_.Describe({schema_, kPipelinesTable});
  Diagnostics diagnostics =
      existing ? existing->diagnostics : session_.DescribeSchema(schema_).diagnostics;
  if (dialect_.features().IsTooLong(schema_)) {
    diagnostics.push_back({.message = "the schema name is too long", .hint = "use a shorter name"});
  }
  for (Diagnostic& diagnostic : diagnostics) {
    diagnostic.message = "the pipeline's state cannot be stored: " + diagnostic.message;
    diagnostic.hint += "; or choose another schema with --staging-schema";
  }
  return diagnostics;
}

std::map<std::string, std::string> SqlStateStore::LoadTableOwners() {
  std::map<std::string, std::string> owners;
  for (const std::string& schema : session_.FindSchemasWithTable(kTableStatesTable)) {
    for (const auto& row : session_.Query(fmt::format(
             "SELECT target_schema, target_table, pipeline FROM {} WHERE pipeline <> {}",
             QuoteTableStatesTable(schema), name_))) {
      if (!IsCopyRecord(row[2])) owners[NormalizeName({row[0], row[1]})] = row[2];
    }
  }
  return owners;
}

std::string SqlStateStore::NormalizeName(const TableName& name) const {
  const std::string key = dialect_.QuoteTable(name);
  return session_.info().case_sensitive ? key : Lowercase(key);
}

void SqlStateStore::Save(const StateUpdate& update) {
  if (update.is_new_pipeline) CreateTables();
  SaveTables(update);
  if (update.pipeline == nullptr) return;
  const PipelineState& state = *update.pipeline;
  Statement save{.on_count = [this](int64_t rows) {
    if (rows != 1) throw MakeFencedError(options_.pipeline);
  }};
  const std::string checkpoint = dialect_.FormatLongText(ToJson(state.checkpoint), save);
  const bool redefines = update.has_new_definition;
  const std::string definition =
      redefines ? dialect_.FormatLongText(ToJson(state.definition), save) : "";
  if (update.is_new_pipeline) {
    save.sql = FormatSql(
        "INSERT INTO {} (`name`, format_version, revision, `definition`, `checkpoint`) "
        "VALUES ({}, {}, 1, {}, {})",
        QuotePipelinesTable(schema_), name_, kStateFormat, definition, checkpoint);
  } else {
    save.sql = FormatSql(
        "UPDATE {} SET revision = revision + 1, format_version = {}, `checkpoint` = {}{} "
        "WHERE `name` = {} AND revision = {}",
        QuotePipelinesTable(schema_), kStateFormat, checkpoint,
        redefines ? FormatSql(", `definition` = {}", definition) : "", name_, revision_);
  }
  statement_batch_.Add(std::move(save));
}

// Locks the row and then reads it, because not every engine can compare long texts in SQL.
std::string SqlStateStore::LockTableState(const TableState& table) {
  statement_batch_.Add({FormatSql("UPDATE {} SET target_table = target_table WHERE {}",
                                  QuoteTableStatesTable(schema_), BuildRowCondition(table))});
  const TextRows found = statement_batch_.Flush().Query(FormatSql(
      "SELECT `state` FROM {} WHERE {}", QuoteTableStatesTable(schema_), BuildRowCondition(table)));
  return found.empty() ? "" : found[0][0];
}

void SqlStateStore::CreateTables() {
  EnsureMetadataSchema(schema_, session_, statement_batch_);
  if (std::ranges::contains(session_.FindSchemasWithTable(kPipelinesTable), schema_)) {
    if (session_.HasRows(FormatSql("{} WHERE `name` = {}", QuotePipelinesTable(schema_), name_)))
      throw MakeFencedError(options_.pipeline);
    return;
  }
  // The pipelines table marks the store as present, so it is created last and dropped first, in
  // case DDL is not transactional.
  statement_batch_.Add(DefineMetadataTable(
      dialect_, QuoteTableStatesTable(schema_),
      "pipeline {key} NOT NULL, source_id {key} NOT NULL, target_schema {text} NOT NULL, "
      "target_table {text} NOT NULL, `state` {text} NOT NULL, PRIMARY KEY (pipeline, source_id)"));
  statement_batch_.Add(DefineMetadataTable(
      dialect_, QuotePipelinesTable(schema_),
      "`name` {key} NOT NULL, format_version INTEGER NOT NULL, revision {long} NOT NULL, "
      "`definition` {text} NOT NULL, `checkpoint` {text} NOT NULL, PRIMARY KEY (`name`)"));
}

void SqlStateStore::SaveTables(const StateUpdate& update) {
  if (!update.new_targets.empty()) {
    // Another pipeline may be starting concurrently with the same target table.
    statement_batch_.Run({dialect_.features().lock_state});
    auto owners = LoadTableOwners();
    update.CheckOwners([&](const TableName& target) { return owners[NormalizeName(target)]; });
  }
  update.CheckExpected([&](const TableState& table) { return LockTableState(table); });
  for (const TableState* table : update.removed) {
    statement_batch_.Add({fmt::format("DELETE FROM {} WHERE {}", QuoteTableStatesTable(schema_),
                                      BuildRowCondition(*table))});
  }
  for (const TableState* table : update.changed) {
    Statement statement;
    const std::string text = dialect_.FormatLongText(ToJson(*table), statement);
    statement.sql =
        FormatSql("UPDATE {} SET target_schema = {}, target_table = {}, `state` = {} WHERE {}",
                  QuoteTableStatesTable(schema_), dialect_.QuoteLiteral(table->target.schema),
                  dialect_.QuoteLiteral(table->target.table), text, BuildRowCondition(*table));
    statement_batch_.Add(std::move(statement));
  }
  if (update.added.empty()) return;
  RowInserter rows(session_, statement_batch_, QuoteTableStatesTable(schema_),
                   "pipeline, source_id, target_schema, target_table, `state`");
  for (const TableState* table : update.added) {
    rows.AddRow({name_, dialect_.QuoteLiteral(table->schema->id),
                 dialect_.QuoteLiteral(table->target.schema),
                 dialect_.QuoteLiteral(table->target.table), rows.BindText(ToJson(*table))});
  }
  rows.Finish();
}

void SqlStateStore::DeleteState() {
  revision_ = 0;
  statement_batch_.Add(
      {FormatSql("DELETE FROM {} WHERE pipeline = {}", QuoteTableStatesTable(schema_), name_)});
  statement_batch_.Add(
      {FormatSql("DELETE FROM {} WHERE `name` = {}", QuotePipelinesTable(schema_), name_)});
}

bool SqlStateStore::DropIfUnused() {
  statement_batch_.Run({dialect_.features().lock_state});
  if (!std::ranges::contains(session_.FindSchemasWithTable(kPipelinesTable), schema_) ||
      session_.HasRows(QuotePipelinesTable(schema_)))
    return false;
  statement_batch_.Add(dialect_.BuildDropMetadataTable(QuotePipelinesTable(schema_)));
  statement_batch_.Add(dialect_.BuildDropMetadataTable(QuoteTableStatesTable(schema_)));
  return true;
}

std::string SqlStateStore::BuildRowCondition(const TableState& table) const {
  return fmt::format("pipeline = {} AND source_id = {}", name_,
                     dialect_.QuoteLiteral(table.schema->id));
}

std::vector<PipelineState> ReadPipelineStates(
    const std::function<TextRows(const std::string&)>& query, const Dialect& dialect,
    const std::string& schema) {
  const std::string pipelines = dialect.QuoteTable({schema, kPipelinesTable});
  const auto select_rows = [&](const char* columns, const std::string& from) {
    return query(fmt::format("SELECT {} FROM {} WHERE format_version <= {} ORDER BY 1",
                             QuoteIdentifiers(dialect, columns), from, kStateFormat));
  };
  std::vector<PipelineState> states;
  for (const auto& row : select_rows("`name`, `definition`, `checkpoint`", pipelines)) {
    if (!IsCopyRecord(row[0]))
      states.push_back({row[0], ParseDefinition(row[1]), ParseCheckpoint(row[2])});
  }
  for (const auto& row :
       select_rows("pipeline, `state`", fmt::format("{} JOIN {} ON pipeline = {}", pipelines,
                                                    dialect.QuoteTable({schema, kTableStatesTable}),
                                                    dialect.Quote("name")))) {
    const auto state = std::ranges::find(states, row[0], &PipelineState::name);
    if (state != states.end()) state->tables.push_back(ParseTableState(row[1]));
  }
  return states;
}

}  // namespace tailrace::sql
