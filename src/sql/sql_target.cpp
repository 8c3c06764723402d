#include "sql/sql_target.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/change/origin_marker.h"
#include "sql/ddl/create_table.h"
#include "sql/ddl/risk_checks.h"
#include "sql/ddl/sequences.h"
#include "sql/ddl/target_inspection.h"
#include "sql/write/dry_run.h"

namespace tailrace::sql {
namespace {

// Holds LockService's pause request.
constexpr const char* kPauseQueue = "pause";

}  // namespace

SqlTarget::SqlTarget(std::unique_ptr<Session> session, const StateStoreOptions& options,
                     Context context)
    : session_(std::move(session)),
      context_(std::move(context)),
      pipeline_(options.pipeline),
      store_(*session_, statement_batch_, options) {}

SqlTarget::~SqlTarget() {
  try {
    if (!drop_on_rollback_.empty()) RollBack();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an empty table stays behind.
  }
}

std::vector<PipelineStatus> SqlTarget::ListPipelines() {
  std::vector<PipelineStatus> report;
  for (const PipelineState& stored : metadata_.WithOpenDatabase([&] { return store_.LoadAll(); })) {
    report.push_back(MakePipelineStatus(stored));
    report.back().running = session_->IsLocked(stored.name);
  }
  return report;
}

std::optional<PipelineState> SqlTarget::LoadState() {
  return metadata_.WithOpenDatabase([&] { return store_.Load(); });
}

std::optional<PipelineState> SqlTarget::LockAndLoadState() {
  WaitForPipelineLock([&] { return session_->TryLock(pipeline_); }, pipeline_, info(), context_);
  if (info().single_writer) RemoveStaleLagLock(locks());
  session_->ProtectOwnTables();
  return SqlTarget::LoadState();
}

bool SqlTarget::EnableMultiWriter() {
  session_->ProtectOwnTables();
  const std::string& sql = session_->dialect().features().set_idle_timeout;
  if (!sql.empty()) session_->Query(sql);
  return !sql.empty();
}

std::optional<PipelineState> SqlTarget::LockState() {
  // Before locking, since the writes might block on a process that is waiting for the lock.
  FinishWriting();
  statement_batch_.Flush();
  return store_.Lock();
}

std::vector<TableName> SqlTarget::ListTables(const std::string& schema) {
  const std::string sql = fmt::format(
      "SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_TYPE <> 'VIEW' "
      "AND LOWER(TABLE_SCHEMA) = LOWER({})",
      session_->dialect().QuoteLiteral(schema));
  std::vector<TableName> names;
  for (const auto& row : metadata_.WithOpenDatabase([&] { return session_->Query(sql); }))
    names.push_back({row[0], row[1]});
  return names;
}

std::vector<TargetTableInspection> SqlTarget::Inspect(std::span<const TableMapping> mappings) {
  const auto generate_sql = [&](const TableBinding& binding, TablePlan& /*plan*/) {
    return GenerateDryRunSql(binding, *session_, context_);
  };
  const auto check_risks = [&](const TableBinding& binding) {
    const auto is_replicated = [&](const TableState& table) {
      return table.target == binding.mapping.target && table.suspension_reason.empty();
    };
    if (binding.target.risks.empty()) return Diagnostics();
    const bool is_registered = state().saved() && !IsCopyRecord(pipeline_) &&
                               std::ranges::any_of(state().saved()->tables, is_replicated);
    return CheckRisks(binding, is_registered, context_);
  };
  return metadata_.WithOpenDatabase([&] {
    const auto owners = store_.LoadTableOwners();
    trigger_monitor_.RecordTriggers(mappings);
    auto inspections = InspectTables(mappings, *session_, generate_sql, check_risks);
    for (size_t index = 0; index < mappings.size(); ++index) {
      const auto owner = owners.find(store_.NormalizeName(mappings[index].target));
      if (owner != owners.end()) inspections[index].owner = owner->second;
    }
    if (!inspections.empty()) Append(inspections[0].diagnostics, store_.CheckWritable());
    return inspections;
  });
}

void SqlTarget::Begin() {
  session_->Open(AccessMode::kWrite);
  writer_.Begin();
  in_transaction_ = true;
  restarted_ = false;
  AddBeginStatements();
}

void SqlTarget::AddBeginStatements() {
  statement_batch_.Add({session_->dialect().features().begin});
  if (!info().marks_origin || !state().saved()) return;
  const std::string marker = BuildOriginMarker(*state().saved());
  if (marker.empty()) return;
  for (std::string& sql : session_->BuildOriginMarkerSql(marker, store_.schema()))
    statement_batch_.Add({std::move(sql)});
}

bool SqlTarget::Prepare(const TableMapping& mapping, LoadMode load_mode) {
  const std::string name = mapping.schema->name.ToString();
  statement_batch_.Flush();
  std::optional<TargetTable> existing = DescribeBeforeAlter(mapping, *session_);
  writer_.InvalidateTableCache();
  prepared_ = true;
  if (!existing || load_mode == LoadMode::kRebuild) {
    CreateTable(mapping, /*drop_existing=*/existing.has_value());
    return true;
  }
  if (mapping.unlogged) writer_.SetUnlogged(*existing, name);
  if (load_mode == LoadMode::kReplace) writer_.ScheduleTruncate(*existing, *mapping.schema);
  const auto apply_schema_change = [&] {
    AlterTablePlan plan = PlanAlterTable(mapping, *session_, *existing);
    if (plan.requires_empty_table) writer_.RunPendingTruncates();
    for (const std::string& sql : plan.statements) statement_batch_.AddDdl(sql, name);
    statement_batch_.Flush();
    for (std::string& sql : plan.after_load) before_commit_.push_back({std::move(sql), name});
    if (!plan.backfill_values.empty()) pending_backfills_.emplace_back(mapping, std::move(plan));
  };
  if (mapping.schema_change) WrapAlterErrors(mapping, apply_schema_change);
  for (std::string& sql : AddMetadataColumns(mapping, *session_, *existing))
    statement_batch_.AddDdl(std::move(sql), name);
  return false;
}

void SqlTarget::Alter(const TableMapping& mapping) {
  statement_batch_.Flush();
  std::optional<TargetTable> table = DescribeBeforeAlter(mapping, *session_);
  if (!table) return;
  WrapAlterErrors(mapping, [&] {
    for (std::string& sql : PlanAlterTable(mapping, *session_, *table).enum_label_statements)
      statement_batch_.AddDdl(std::move(sql));
    statement_batch_.Flush();
  });
  if (!mapping.schema_change->reloads) Prepare(mapping, LoadMode::kAdd);
}

void SqlTarget::CreateTable(const TableMapping& mapping, bool drop_existing) {
  const Dialect& dialect = session_->dialect();
  const std::string name = mapping.schema->name.ToString();
  const std::string inherited_sql =
      drop_existing && !mapping.shadow ? session_->BuildInheritedProtectionSql(mapping.target) : "";
  if (drop_existing)
    statement_batch_.AddDdl("DROP TABLE " + dialect.QuoteTable(mapping.target), name);
  if (!session_->DescribeSchema(mapping.target.schema).exists) {
    statement_batch_.AddDdl("CREATE SCHEMA " + dialect.QuoteSchema(mapping.target.schema), name);
  }
  const CreateTablePlan create_plan = PlanCreateTable(mapping, *session_);
  statement_batch_.AddDdl(create_plan.create, name);
  const bool has_row_security =
      (mapping.merged_schema ? mapping.merged_schema : mapping.schema)->has_row_security;
  Protect(mapping.target, inherited_sql, mapping.shadow || has_row_security, name);
  if (!dialect.features().transactional_ddl) {
    statement_batch_.Flush();
    if (!drop_existing) drop_on_rollback_.push_back(dialect.QuoteTable(mapping.target));
  }
  for (const std::string& sql : create_plan.indexes) statement_batch_.AddDdl(sql, name);
  for (const std::string& sql : create_plan.after_load) {
    if (!mapping.shadow) before_commit_.push_back({sql, name});
  }
  writer_.MarkCreated(mapping.target);
  if (mapping.unlogged) {
    statement_batch_.Flush();
    if (const auto created = session_->Describe(mapping.target))
      writer_.SetUnlogged(*created, name);
  }
}

// A table that replaces another one gets that table's privileges, by `inherited_sql`.
void SqlTarget::Protect(const TableName& name, const std::string& inherited_sql, bool is_restricted,
                        const std::string& source) {
  statement_batch_.AddDdl(
      inherited_sql.empty() ? session_->BuildProtectionSql(name, is_restricted) : inherited_sql,
      source);
}

void SqlTarget::SwapInShadowTable(const TableMapping& shadow, const TableName& name) {
  const std::string source = shadow.schema->name.ToString();
  for (const std::string& sql : PlanCreateTable(shadow, *session_).after_load)
    statement_batch_.Add({sql, source});
  statement_batch_.Flush();
  const bool replaces = session_->Describe(name).has_value();
  const std::string inherited_sql = session_->BuildInheritedProtectionSql(name);
  for (std::string& sql : session_->dialect().BuildRenameTable(shadow.target, name, replaces))
    statement_batch_.AddDdl(std::move(sql), source);
  statement_batch_.Flush();
  session_->RenameShadowObjects(shadow.target, name);
  Protect(name, inherited_sql, shadow.schema->has_row_security, source);
  loaded_tables_.insert(name);
  prepared_ = true;
}

void SqlTarget::DropAbandonedLoad(const TableState& table) {
  statement_batch_.Flush();
  const TableName shadow = table.GetShadowTableName();
  if (session_->Describe(shadow))
    statement_batch_.AddDdl("DROP TABLE " + session_->dialect().QuoteTable(shadow));
  queues_.Clear(table.queue);
}

std::vector<WriteStats> SqlTarget::Write(std::span<const TableMapping> mappings, const Batch& batch,
                                         const WriteOptions& options) {
  if (batch.from_snapshot && !batch.changes.empty() && !mappings[batch.changes[0].table].shadow)
    loaded_tables_.insert(mappings[batch.changes[0].table].target);
  return writer_.Write(mappings, batch, options);
}

int64_t SqlTarget::ReserveKeys(const TableMapping& mapping, size_t column, int64_t count) {
  const bool exists =
      metadata_.WithOpenDatabase([&] { return session_->Describe(mapping.target).has_value(); });
  if (!exists) return 1;
  session_->Open(AccessMode::kWrite);
  const int64_t first =
      ReserveKeyRange(*session_, mapping.target, mapping.schema->columns[column].name, count);
  session_->Release();
  return first;
}

void SqlTarget::AdvanceSequences(const TableName& table,
                                 const std::map<std::string, int64_t>& last) {
  session_->Open(AccessMode::kWrite);
  AdvanceTableSequences(*session_, table, last);
  session_->Release();
}

void SqlTarget::AdvanceSequence(const TableName& name, int64_t last) {
  if (const std::string sequence = session_->FindSequence(name); !sequence.empty())
    session_->AdvanceSequence(sequence, last, last);
}

void SqlTarget::PutPauseRequest(const std::string& position) {
  Begin();
  queues_.Append(kPauseQueue, position);
  CommitUpdate({});
}

std::optional<std::string> SqlTarget::GetPauseRequest() { return queues_.FindLast(kPauseQueue); }

void SqlTarget::ClearPauseRequest() {
  Begin();
  queues_.CreateTable();  // The requester may lack the privilege.
  queues_.Clear(kPauseQueue);
  CommitUpdate({});
}

void SqlTarget::CommitUpdate(const StateUpdate& update) {
  FinishWriting();
  store_.Save(update);
  FlushAndCommit();
  store_.MarkCommitted(update);
}

std::string SqlTarget::GetTransactionId() {
  statement_batch_.Flush();
  return session_->GetTransactionId();
}

void SqlTarget::FinishWriting() {
  for (const auto& [mapping, plan] : std::exchange(pending_backfills_, {}))
    WrapAlterErrors(mapping, [&] { BackfillColumns(mapping, plan, *session_, statement_batch_); });
  writer_.Finish();
  for (Statement& statement : std::exchange(before_commit_, {}))
    statement_batch_.Add(std::move(statement));
  for (const TableName& table : std::exchange(loaded_tables_, {})) {
    statement_batch_.Flush();
    AdvanceTableSequences(*session_, table);
  }
}

void SqlTarget::FlushAndCommit() {
  statement_batch_.Flush();  // The counts are checked before the commit is sent.
  // After the writes, whose table locks keep further triggers from being created.
  if (writer_.has_written_rows()) trigger_monitor_.ThrowIfTriggerAdded();
  drop_on_rollback_.clear();
  statement_batch_.Run({"COMMIT"});
  statement_batch_.Reset();
  in_transaction_ = false;
  session_->Release();
  // The writers were planned without the other tables, and possibly without their keys.
  if (std::exchange(prepared_, false)) writer_.InvalidateTableCache();
}

void SqlTarget::Abort() {
  RollBack();
  writer_.InvalidateTableCache();
  in_transaction_ = false;
  session_->Release();
}

// Bisecting row errors calls this often, so the database stays open and the tables are described
// again only once.
void SqlTarget::RestartTransaction() {
  RollBack();
  if (!std::exchange(restarted_, true)) writer_.InvalidateTableCache();
  AddBeginStatements();
}

void SqlTarget::RollBack() {
  statement_batch_.Reset();
  before_commit_.clear();
  pending_backfills_.clear();
  loaded_tables_.clear();
  writer_.Abort();
  prepared_ = false;
  session_->Rollback();
  for (const std::string& table : std::exchange(drop_on_rollback_, {})) {
    // Other sessions could see the table and may have inserted rows.
    if (!session_->HasRows(table)) statement_batch_.AddDdl("DROP TABLE " + table);
  }
  statement_batch_.Flush();
}

void SqlTarget::DeleteState() {
  Begin();
  rejects_.DeletePipelineRows();
  queues_.DeletePipelineRows();
  store_.DeleteState();
  FlushAndCommit();
  Begin();  // Some engines do not allow DDL after DML in one transaction.
  if (store_.DropIfUnused()) {
    rejects_.Drop();
    queues_.Drop();
  }
  FlushAndCommit();
}

}  // namespace tailrace::sql
