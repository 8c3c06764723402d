#include "engine/reconcile/origin_tracker.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/bytes.h"
#include "common/strings.h"
#include "model/schema/table_pattern.h"

namespace tailrace {
namespace {

// The state of a release without origin tracking has only the source's identity.
const std::string& GetSourceDatabaseId(const PipelineDefinition& definition) {
  const std::string& id = definition.origin.source_database_id;
  return id.empty() ? definition.source_identity : id;
}

// Returns `former_ids` with `last_id`, and without `current_id` or the empty id.
DatabaseIds UpdateFormerIds(DatabaseIds former_ids, const std::string& last_id,
                            const std::string& current_id) {
  former_ids.insert(last_id);
  former_ids.erase(current_id);
  former_ids.erase("");
  return former_ids;
}

std::string HashTable(const std::string& database_id, const TableName& name) {
  return fmt::format("{:016x}", StableHash(database_id + '\n' + Lowercase(name.ToString())));
}

bool MayHaveSubscription(Target& target, const std::string& pipeline_id) {
  OriginTracking* const tracking = target.extensions().origin_tracking;
  return tracking == nullptr || tracking->HasSubscription(pipeline_id);
}

Diagnostics CheckOriginTracking(PipelineConnections connections,
                                const PipelineDefinition& reverse) {
  Diagnostics diagnostics = connections.log.CheckOriginTracking();
  if (OriginTracking* const tracking = connections.target.extensions().origin_tracking)
    Append(diagnostics, tracking->CheckOriginTracking(reverse));
  return diagnostics;
}

// `inbound` has last read the target's former server. If that server is still in use, the target is
// only a clone, and lacks the changes that would be skipped as echoes. Where both databases have
// failed over, the two pipelines would wait for each other.
void CheckFailoverIsShared(const PipelineState& inbound, const Origin& origin) {
  if (inbound.definition.origin.target_database_id != origin.source_database_id) return;
  throw Error(
      ErrorKind::kTransient,
      {.message = fmt::format("the target is another server than before, and pipeline '{}', "
                              "which writes to the source, has last read the former one",
                              inbound.name),
       .hint = "run that pipeline with the new server as its source, or remove it with "
               "`tailrace drop`"});
}

}  // namespace

OriginTracker::OriginTracker(const PipelineState& stored, PipelineConnections connections)
    : stored_(stored),
      connections_(connections),
      pipelines_(connections.source.ListInboundPipelines()),
      origin_{.source_database_id = connections.source.info().database_id,
              .target_database_id = connections.target.info().database_id,
              .is_marked = connections.target.info().marks_origin &&
                           !connections.source.info().database_id.empty(),
              .target_is_clone = stored.definition.origin.target_is_clone} {
  const Origin& last = stored.definition.origin;
  origin_.former_source_ids =
      UpdateFormerIds(last.former_source_ids, last.source_database_id, origin_.source_database_id);
  origin_.former_target_ids =
      UpdateFormerIds(last.former_target_ids, last.target_database_id, origin_.target_database_id);
  for (const PipelineState& pipeline : pipelines_) {
    const PipelineDefinition& definition = pipeline.definition;
    if (definition.id.empty() || definition.id == stored.definition.id) continue;
    std::string database_id = GetSourceDatabaseId(definition);
    // The two pipelines read and write one database if they have known it under any common id.
    DatabaseIds ids = UpdateFormerIds(definition.origin.former_source_ids, database_id,
                                      origin_.target_database_id);
    if (database_id != origin_.target_database_id &&
        std::ranges::find_first_of(ids, origin_.former_target_ids) != ids.end()) {
      CheckFailoverIsShared(pipeline, origin_);
      database_id = origin_.target_database_id;
    }
    if (database_id == origin_.target_database_id) origin_.former_target_ids.merge(ids);
    // A target that has once had the subscription is no clone, even if it loses the subscription.
    if (database_id == connections.target.info().database_id && pipeline.checkpoint.position &&
        origin_.target_is_clone.value_or(true))
      origin_.target_is_clone = !MayHaveSubscription(connections.target, definition.id);
    for (const TableState& table : pipeline.tables) {
      const auto& upstream_tables = definition.origin.upstream_tables;
      const auto upstream = upstream_tables.find(table.target.ToString());
      inbound_tables_[table.target].push_back(
          {&pipeline, &table, HashTable(database_id, table.schema->name),
           upstream != upstream_tables.end() ? upstream->second : std::set<std::string>()});
    }
  }
}

std::span<const OriginTracker::InboundTable> OriginTracker::FindInboundTables(
    const TableState& table) const {
  const auto found = inbound_tables_.find(table.schema->name);
  return found != inbound_tables_.end() ? found->second : std::span<const InboundTable>();
}

// Returns an empty string, which equals no hash, if the target cannot be an origin.
std::string OriginTracker::HashTargetTable(const TableState& table) const {
  const std::string& database_id = connections_.target.info().database_id;
  if (database_id.empty() || origin_.target_is_clone.value_or(false)) return {};
  return HashTable(database_id, table.target);
}

void OriginTracker::CheckTable(ReconcileEntry& entry, const SyncOptions& options) const {
  const TableState& table = entry.table;
  for (const InboundTable& inbound : FindInboundTables(table)) {
    const std::string target_hash = HashTargetTable(table);
    if (inbound.upstream_hashes.contains(target_hash)) {
      entry.AddError(
          fmt::format("pipeline '{}' writes changes to this table that came from the target's {} "
                      "through another database, and origins cannot be tracked around such a cycle",
                      inbound.pipeline->name, table.target.ToString()),
          "drop one pipeline of the cycle, or exclude the table with --exclude",
          ErrorCode::kReplicationLoop);
    }
    // A load reads rows and not transactions, so no marker applies to it.
    if (inbound.source_hash != target_hash || !entry.is_loading() ||
        table.load_mode == LoadMode::kNone || !stored_.checkpoint.position ||
        MatchesAny(options.recopy, entry.name()))
      continue;
    const bool is_new = entry.stored == nullptr;
    if (is_new ? inbound.table->load_mode == LoadMode::kNone
               : entry.stored->phase == TablePhase::kLoading)
      continue;
    const std::string name = QuoteForShell(entry.name().ToString());
    entry.AddError(
        fmt::format("{}pipeline '{}' writes to this table from the target's {}, where a load could "
                    "overwrite newer rows",
                    entry.reload_reason.empty()
                        ? ""
                        : "the table needs a new load because " + entry.reload_reason + "; but ",
                    inbound.pipeline->name, table.target.ToString()),
        fmt::format("{}; or stop the writes to the target's table, let pipeline '{}' catch up, and "
                    "give --recopy {}",
                    is_new ? fmt::format("replicate it without a load, with --mode {}=none", name)
                           : "drop this pipeline and create it again with --mode none",
                    inbound.pipeline->name, name),
        ErrorCode::kReplicationLoop);
  }
}

void OriginTracker::CompletePlan(PipelinePlan& pipeline_plan) const {
  pipeline_plan.origin = origin_;
  pipeline_plan.inbound_hash = HashInboundPipelines(pipelines_, stored_.definition.id);
  std::set<const PipelineState*> reverse_pipelines;
  for (const TableState& table : pipeline_plan.tables) {
    for (const InboundTable& inbound : FindInboundTables(table)) {
      if (inbound.source_hash == HashTargetTable(table)) {
        reverse_pipelines.insert(inbound.pipeline);
        continue;
      }
      std::set<std::string>& hashes = pipeline_plan.origin.upstream_tables[table.target.ToString()];
      hashes.insert(inbound.source_hash);
      hashes.insert(inbound.upstream_hashes.begin(), inbound.upstream_hashes.end());
    }
  }
  pipeline_plan.has_reverse_pipeline = !reverse_pipelines.empty();
  for (const PipelineState* reverse : reverse_pipelines)
    Append(pipeline_plan.diagnostics, CheckReversePipeline(*reverse));
  if (!stored_.checkpoint.position) CheckUnreadablePipelines(pipeline_plan);
}

// A pipeline whose state cannot be read may be a reverse one, if any pipeline reads the target.
void OriginTracker::CheckUnreadablePipelines(PipelinePlan& pipeline_plan) const {
  const auto unreadable = std::ranges::find_if(
      pipelines_, [](const PipelineState& pipeline) { return pipeline.definition.id.empty(); });
  if (unreadable == pipelines_.end() || !origin_.is_marked ||
      !MayHaveSubscription(connections_.target, ""))
    return;
  pipeline_plan.has_reverse_pipeline = true;
  Diagnostics diagnostics = CheckOriginTracking(connections_, {});
  for (Diagnostic& diagnostic : diagnostics) {
    diagnostic.message = fmt::format(
        "the source's schema {} has the state of a pipeline that this user may not read, and that "
        "may replicate in the opposite direction: {}",
        unreadable->name, diagnostic.message);
    diagnostic.hint += "; or, if it does not, grant SELECT on that schema's _tailrace tables";
  }
  Append(pipeline_plan.diagnostics, diagnostics);
}

Diagnostics OriginTracker::CheckReversePipeline(const PipelineState& reverse) const {
  Diagnostics diagnostics = CheckOriginTracking(connections_, reverse.definition);
  if (diagnostics.empty() && !reverse.definition.origin.is_marked) {
    diagnostics.push_back(
        {.message = "that pipeline does not mark the origin of its writes",
         .hint = "if an earlier release ran it last, run it with this release first; if that is "
                 "refused too, remove it with `tailrace drop --force`, run this pipeline, and then "
                 "start it again with --mode none; or write to other tables with --schema",
         .code = ErrorCode::kReplicationLoop});
  } else if (diagnostics.empty() && !origin_.is_marked) {
    diagnostics.push_back({.message = "this pipeline cannot mark the origin of its writes",
                           .hint = "remove one of the two pipelines with `tailrace drop`",
                           .code = ErrorCode::kReplicationLoop});
  }
  for (Diagnostic& diagnostic : diagnostics) {
    diagnostic.message = fmt::format(
        "pipeline '{}' replicates the same tables in the opposite direction, and changes would "
        "return to their origin: {}",
        reverse.name, diagnostic.message);
  }
  return diagnostics;
}

uint64_t HashInboundPipelines(std::span<const PipelineState> pipelines, const std::string& own_id) {
  uint64_t hash = 0;  // A sum, which does not depend on the order.
  for (const PipelineState& pipeline : pipelines) {
    if (pipeline.definition.id.empty() || pipeline.definition.id == own_id) continue;
    hash += StableHash(ToJson(pipeline.definition)) + (pipeline.checkpoint.position ? 1 : 0);
    for (const TableState& table : pipeline.tables)
      hash += StableHash(table.schema->name.ToString() + '\n' + table.target.ToString());
  }
  return hash;
}

DatabaseIds GetTargetDatabaseIds(const Origin& origin, const std::string& current_id) {
  if (current_id.empty()) return {};
  DatabaseIds ids =
      UpdateFormerIds(origin.former_target_ids, origin.target_database_id, current_id);
  ids.insert(current_id);
  return ids;
}

void ConfigureEchoFilter(ChangeLog& log, const Origin& origin, const TargetInfo& target) {
  log.FilterEchoes(origin.target_is_clone.value_or(false)
                       ? DatabaseIds()
                       : GetTargetDatabaseIds(origin, target.database_id));
}

}  // namespace tailrace
