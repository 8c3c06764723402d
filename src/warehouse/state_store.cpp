#include "warehouse/state_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/bytes.h"
#include "common/json.h"
#include "common/strings.h"
#include "engine/connector_support/pipeline_lock.h"

namespace tailrace::warehouse {
namespace {

constexpr const char* kStatePrefix = "state/";
constexpr const char* kDefinitionId = "state/definition";

std::string MakeTableRecordId(const TableState& table) { return "state/table/" + table.schema->id; }

// Suspends the source table `name` and the tables that share its target table.
void SuspendTable(PipelineState& state, const std::string& name, const std::string& reason,
                  std::set<std::string>& suspended_ids) {
  for (const TableState& failed_table : state.tables) {
    for (TableState& table : state.tables) {
      if (failed_table.schema->name.ToString() != name || table.target != failed_table.target)
        continue;
      table.suspension_reason = reason;
      suspended_ids.insert(table.schema->id);
    }
  }
}

}  // namespace

std::string WarehouseStateStore::GetTableName(const std::string& pipeline) {
  if (sql::IsSimpleIdentifier(pipeline) && pipeline == Lowercase(pipeline) &&
      pipeline.size() <= 100)
    return fmt::format("{}{}", kTablePrefix, pipeline);
  return fmt::format("{}0{:016x}", kTablePrefix, StableHash(pipeline));
}

std::optional<PipelineState> WarehouseStateStore::Load(bool finishes) {
  checkpoint_.reset();
  suspended_ids_.clear();
  tables_.clear();
  loaded_at_ = GetWallTime();
  journal_.ReadHead();
  if (finishes) journal_.FinishCommit();
  const std::optional<CommitRecord>& head = journal_.head();
  if (!head || head->content.empty()) return std::nullopt;

  const Json content = Json::parse(head->content);
  name_ = content.at("pipeline");
  CheckStateFormat(name_, content.at("format_version"));
  PipelineState state{.name = name_};
  state.checkpoint = ParseCheckpoint(content.at("checkpoint").get<std::string>());
  const std::string note = warehouse_.GetNote(journal_.table());
  if (const std::string start = fmt::format("{} ", head->token); note.starts_with(start)) {
    Checkpoint advanced = ParseCheckpoint(note.substr(start.size()));
    advanced.feed_state = std::move(state.checkpoint.feed_state);
    state.checkpoint = std::move(advanced);
  }
  const KeyValueTable::Texts texts = records_.Load(kStatePrefix);
  for (const auto& [id, text] : texts) {
    if (id.starts_with(kSuspendedPrefix)) continue;
    if (id == kDefinitionId) {
      state.definition = ParseDefinition(text);
      continue;
    }
    const TableState& table = state.tables.emplace_back(ParseTableState(text));
    tables_[table.schema->id] = text;
  }
  std::ranges::sort(state.tables, {}, [](const TableState& table) { return table.schema->name; });
  checkpoint_ = state.checkpoint;
  for (const auto& [id, reason] : texts) {
    if (id.starts_with(kSuspendedPrefix))
      SuspendTable(state, id.substr(id.find('/', kSuspendedPrefix.size()) + 1), reason,
                   suspended_ids_);
  }
  return state;
}

void WarehouseStateStore::Save(const StateUpdate& update, int64_t token,
                               std::vector<TableStatements> table_statements) {
  PutRecords(update);
  std::optional<Checkpoint> next = checkpoint_;
  if (update.pipeline != nullptr) next = update.pipeline->checkpoint;
  if (update.pipeline != nullptr && table_statements.empty() && !records_.changed() &&
      OnlyAdvancesPosition(update.pipeline->checkpoint)) {
    // Lets the source release its change log without resuming the warehouse.
    if (Checkpoint advanced = update.pipeline->checkpoint;
        advanced.position != checkpoint_->position) {
      advanced.feed_state.clear();  // The head row stores it; it may exceed a table comment.
      warehouse_.PutNote(journal_.table(),
                         fmt::format("{} {}", journal_.head()->token, ToJson(advanced)));
    }
  } else {
    if (records_.changed())
      table_statements.insert(table_statements.begin(), records_.BuildEditStatements());
    ReplaceHead(next ? SerializeContent(*next) : "", token, table_statements);
    records_.MarkCommitted();
  }
  checkpoint_ = std::move(next);
  if (update.pipeline != nullptr) suspended_ids_.clear();
}

bool WarehouseStateStore::OnlyAdvancesPosition(const Checkpoint& checkpoint) const {
  if (!checkpoint_ || !checkpoint_->position || !checkpoint.position) return false;
  const Checkpoint& last = *checkpoint_;
  return checkpoint.change_count == last.change_count && checkpoint.version == last.version &&
         checkpoint.reject_count == last.reject_count && checkpoint.feed_state == last.feed_state;
}

void WarehouseStateStore::PutRecords(const StateUpdate& update) {
  update.CheckExpected([&](const TableState& table) { return tables_[table.schema->id]; });
  const auto put_table = [&](const TableState* table) {
    records_.Put(MakeTableRecordId(*table), tables_[table->schema->id] = ToJson(*table));
  };
  for (const TableState* table : update.removed) records_.Erase(MakeTableRecordId(*table));
  std::ranges::for_each(update.added, put_table);
  std::ranges::for_each(update.changed, put_table);
  if (update.pipeline == nullptr) return;
  name_ = update.pipeline->name;
  if (update.has_new_definition) records_.Put(kDefinitionId, ToJson(update.pipeline->definition));
  // Moves the journal's suspensions into the table states.
  for (const std::string& id : records_.ListKeys(kSuspendedPrefix)) records_.Erase(id);
  for (const std::string& id : suspended_ids_) {
    if (const TableState* table = FindTable(update.pipeline->tables, id)) put_table(table);
  }
}

void WarehouseStateStore::Fence() {
  if (checkpoint_) ReplaceHead(SerializeContent(*checkpoint_), CommitJournal::GenerateToken(), {});
}

std::string WarehouseStateStore::SerializeContent(const Checkpoint& checkpoint) const {
  return DumpJson(
      {{"format_version", kStateFormat}, {"pipeline", name_}, {"checkpoint", ToJson(checkpoint)}});
}

void WarehouseStateStore::ReplaceHead(const std::string& content, int64_t token,
                                      const std::vector<TableStatements>& table_statements) {
  const auto encode_text = [&](const std::string& text) { return records_.EncodeLongText(text); };
  if (journal_.Commit(token, content, table_statements, encode_text)) {
    has_committed_ = true;
    return;
  }
  // A statement can outlive the process that sent it, so a stale head may be a late commit.
  if (has_committed_ || !journal_.head() || journal_.head()->sent_at >= loaded_at_)
    throw MakeFencedError(name_);
  throw Error(
      ErrorKind::kTransient,
      {.message = "a commit that was sent before this connection began has only now taken effect"});
}

}  // namespace tailrace::warehouse
