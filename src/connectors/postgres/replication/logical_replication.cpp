#include "connectors/postgres/replication/logical_replication.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/map_to_vector.h"
#include "connectors/postgres/origins.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/replication/slot_reader.h"
#include "connectors/postgres/replication/slots.h"
#include "connectors/postgres/replication/timelines.h"
#include "connectors/postgres/source/evaluator.h"
#include "connectors/postgres/source/large_objects.h"
#include "connectors/postgres/source/reader.h"
#include "connectors/postgres/source/tables.h"

namespace tailrace::postgres {
namespace {

// A backlog is read with SlotPeekReader if it is large enough to justify a second connection, and
// small enough for the source to buffer its decoded form.
constexpr Lsn kMinPeekBytes = Lsn{1} << 20;
constexpr Lsn kMaxPeekBytes = Lsn{512} << 20;

bool HasAsciiNames(const TableSchema& table) {
  std::string names = table.name.ToString();
  for (const Column& column : table.columns) {
    names += column.name;
    if (column.source_expression) names += column.source_expression->sql;
  }
  return std::ranges::all_of(names, [](unsigned char c) { return c < 0x80; });
}

class LogicalReplicationLog final : public ChangeLog {
 public:
  LogicalReplicationLog(Connection& connection, const Catalog& catalog, Subscription subscription)
      : connection_(connection),
        catalog_(catalog),
        subscription_(std::move(subscription)),
        slot_(kSlotPrefix + subscription_.id),
        publication_(GetPublicationName(subscription_)) {}

  Diagnostics Check(const std::optional<Position>& position,
                    std::span<const Position> ahead) override {
    const Result result = connection_.Query(
        fmt::format("SELECT current_setting('wal_level') AS wal_level, current_user AS role, "
                    "current_database() AS database, pg_is_in_recovery() AS standby, "
                    "(SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {0}) "
                    "  >= current_setting('max_replication_slots')::int AS slots_full, "
                    "has_database_privilege(current_database(), 'CREATE') AS may_create, "
                    "p.oid IS NOT NULL AS published, "
                    "pubinsert AND pubupdate AND pubdelete AND pubtruncate AS all_operations "
                    "FROM (SELECT) AS one LEFT JOIN pg_publication p ON pubname = {1}",
                    QuoteLiteral(slot_), QuoteLiteral(publication_)));
    const Record server = result[0];
    Diagnostics diagnostics;
    if (server.GetText("wal_level") != "logical") {
      diagnostics.push_back(
          {.message = fmt::format("the source's wal_level is {}", server.GetText("wal_level")),
           .hint = "run ALTER SYSTEM SET wal_level = logical, and restart the server",
           .code = ErrorCode::kSourceSettings});
    } else if (server.GetBool("standby") &&
               (connection_.major_version() < 16 || !subscription_.publication)) {
      diagnostics.push_back({.message = "the source is a standby",
                             .hint = "connect to the primary; or, from version 16, create a "
                                     "publication there and name it with --publication",
                             .code = ErrorCode::kSourceSettings});
    } else if (const auto replication = TryOpenReplicationConnection(server, diagnostics)) {
      timeline_ = QueryCurrentTimeline(*replication);
      if (position) timeline_ends_ = ReadTimelineEnds(*replication, *timeline_);
    }
    Append(diagnostics, CheckSynchronousStandbys(connection_));
    CheckPublication(server, position.has_value(), diagnostics);
    if (position) {
      CheckSlot(*position, ahead, diagnostics);
    } else if (server.GetBool("slots_full")) {
      diagnostics.push_back(
          {.message = "the source has no free replication slot",
           .hint = "increase max_replication_slots, or drop a slot that is not needed",
           .code = ErrorCode::kSourceSettings});
    }
    return diagnostics;
  }

  // The WAL has no DDL, but a renamed table's primary key keeps its default name, TABLE_pkey.
  std::vector<TableRename> ListRenames(const Position& /*from*/) override {
    constexpr std::string_view kSuffix = "_pkey";
    std::vector<TableRename> renames;
    for (const auto& [oid, relation] : catalog_.relations) {
      const std::string& key_name = relation.primary_key_name;
      const size_t length = key_name.rfind(kSuffix);
      if (length == std::string::npos || !relation.attachment_xmin.empty() ||
          key_name.find_first_not_of("0123456789", length + kSuffix.size()) != std::string::npos)
        continue;
      const TableName old_name{relation.name.schema, key_name.substr(0, length)};
      if (old_name != relation.name)
        renames.push_back(
            {.old_name = old_name, .new_name = relation.name, .new_id = std::to_string(oid)});
    }
    return renames;
  }

  std::vector<std::string> GetWarnings() override {
    if (connection_.QueryValue("SHOW max_slot_wal_keep_size") != "-1") return {};
    return {
        "nothing limits the write-ahead log that the source retains while this pipeline is not "
        "running, so it could fill the disk; set a limit with ALTER SYSTEM SET "
        "max_slot_wal_keep_size = '50GB'"};
  }

  std::vector<std::string> GetPublishStatements(const TableSchema& table) override {
    return MapToVector(ListRelationsToAlter(*catalog_.Find(table), table, subscription_),
                       BuildFullIdentitySql);
  }

  Diagnostics CheckTable(const TableSchema& table) override {
    Diagnostics diagnostics = CheckReplicatedTable(*catalog_.Find(table), table, catalog_,
                                                   subscription_, connection_.major_version());
    if (table.replication_options.raw_text && connection_.charset() == Charset::kOther &&
        !HasAsciiNames(table)) {
      diagnostics.push_back({.message =
                                 "with --raw-text the source does not convert names either, and "
                                 "the table's names are not all ASCII",
                             .hint = "remove --raw-text"});
    }
    // Each table is scanned once, since the readers check the values that are written later.
    if (diagnostics.empty() && !scanned_for_large_objects_.contains(table.id)) {
      diagnostics = CheckScanForLargeObjects(connection_, {std::make_shared<TableSchema>(table)});
      if (diagnostics.empty()) scanned_for_large_objects_.insert(table.id);
    }
    return diagnostics;
  }

  bool IsLocked(const TableSchema& table) override {
    const Relation& relation = *catalog_.Find(table);
    std::vector<std::string> locks;
    for (const Relation* leaf : ListRelationsToAlter(relation, table, subscription_))
      locks.push_back("LOCK ONLY " + Quote(leaf->name));
    for (const Relation* member : ListRelationsToPublish(relation, table)) {
      if (!subscription_.publication && member->membership.empty())
        locks.push_back("LOCK ONLY " + Quote(member->name) + " IN SHARE UPDATE EXCLUSIVE MODE");
    }
    return !locks.empty() && !TryDdl(connection_, locks);
  }

  LogContinuity CheckContinuity(const TableSchema& stored) override {
    if (const auto mismatch = anomalies_.schema_mismatches.find(stored.id);
        mismatch != anomalies_.schema_mismatches.end())
      return {LogContinuity::Status::kMissedRows, mismatch->second};
    return DetectGaps(stored, *catalog_.Find(stored), catalog_, anomalies_, connection_);
  }

  SchemaEvolution TraceSchemaChanges(const TableState& stored, const TableSchema& current,
                                     const std::optional<Position>& from) override {
    const Relation& table = *catalog_.Find(current);
    SchemaEvolution evolution = ComputeSchemaEvolution(*stored.schema, current, table);
    if (!from || !evolution.reload_reason.empty()) return evolution;
    evolution.reload_reason =
        DetectGaps(*stored.schema, table, catalog_, anomalies_, connection_).reason;
    evolution.until = GetCurrentPosition();
    return evolution;
  }

  // A new partition that is not yet published blocks no writes; it only needs a replica identity.
  bool BlocksWrites(const TableSchema& table) override {
    const Relation& relation = *catalog_.Find(table);
    const std::vector<const Relation*> leaves = relation.GetLeaves();
    const bool is_unpublished = std::ranges::none_of(leaves, &Relation::IsPublished);
    return std::ranges::any_of(leaves, [&](const Relation* leaf) {
      return (is_unpublished || leaf->IsPublished()) &&
             IsUnwritableIfPublished(*leaf, relation, catalog_, connection_.major_version());
    });
  }

  void Unpublish(const TableSchema& table) override {
    if (subscription_.publication) return;
    const Relation* relation = catalog_.Find(table);
    std::set<std::string> members;
    std::vector<const Relation*> parts = relation->GetLeaves();
    parts.push_back(relation);
    for (const Relation* part : parts) {
      if (!part->membership.empty()) members.insert("ONLY " + Quote(part->name));
    }
    if (members.empty()) return;
    RunDdl(connection_, {fmt::format("ALTER PUBLICATION {} DROP TABLE {}", Quote(publication_),
                                     Join({members.begin(), members.end()}))});
    connection_.context().log->Warn(
        fmt::format("{} was removed from the publication, so that the source can update it again",
                    table.name.ToString()));
  }

  bool Publish(std::span<const TableState> tables) override {
    // The recorded anomalies have been handled. The next reader detects any that remain.
    anomalies_.schema_mismatches.clear();
    anomalies_.unknown_labels.clear();
    for (auto& [id, partitions] : anomalies_.unknown_partitions)
      std::erase_if(partitions, [&](Oid oid) { return !catalog_.relations.contains(oid); });

    bool changed = false;
    std::set<const Relation*> required_members;
    for (const TableState& table : tables) {
      const Relation* relation = catalog_.Find(*table.schema);
      if (relation == nullptr || (!table.suspension_reason.empty() && BlocksWrites(*table.schema)))
        continue;
      required_members.insert_range(ListRelationsToPublish(*relation, *table.schema));
      if (!table.suspension_reason.empty()) continue;
      // One transaction each, so that no table stays locked while waiting for the next.
      for (const std::string& sql : GetPublishStatements(*table.schema)) {
        RunDdl(connection_, {sql});
        connection_.context().log->Info("ran on the source: " + sql);
        changed = true;
      }
    }
    // A new replica identity may change the key, and so the members; the next call sets them.
    return changed || (!subscription_.publication && SetPublicationMembers(required_members));
  }

  std::unique_ptr<Snapshot> Start(std::span<const SchemaPtr> /*tables*/,
                                  const Context& context) override {
    DropSlot(connection_, slot_);
    return CreateSlotSnapshot(connection_.url(), context, slot_, SlotPersistence::kPermanent);
  }

  SnapshotFactory MakeSnapshotFactory(std::span<const SchemaPtr> /*tables*/) override {
    return [url = connection_.url(), slot = slot_](const Context& context) {
      return CreateSlotSnapshot(url, context, slot, SlotPersistence::kTemporary);
    };
  }

  [[nodiscard]] bool Covers(const Position& position, const Position& other) const override {
    return GetLsn(position) >= GetLsn(other);
  }

  Position GetCurrentPosition() override {
    RequestRestartPoint(connection_, slot_);
    // An asynchronous commit cannot be decoded until it is flushed, so this commits a message to
    // force a flush.
    connection_.Query(
        "SET LOCAL synchronous_commit = local; "
        "SELECT CASE WHEN pg_is_in_recovery() THEN NULL "
        "WHEN pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() "
        "THEN pg_logical_emit_message(true, '_tailrace', ''::text) END");
    return MakePosition(ParseLsn(connection_.QueryValue(fmt::format("SELECT {}", kWalEndSql))),
                        timeline_.value_or(1));
  }

  std::unique_ptr<ChangeLogReader> Read(std::span<const TableState> tables, const Position& from,
                                        const std::optional<Position>& until) override {
    ReadPlan plan{
        .slot = slot_, .publication = publication_, .timeline = timeline_, .from = GetLsn(from)};
    if (until) plan.until = GetLsn(*until);
    plan.target_database_ids = target_database_ids_;
    if (const auto slot = FindSlot(connection_, slot_)) {
      const Lsn end = std::min(plan.until, slot->wal_end);
      if (end >= plan.from + kMinPeekBytes && end <= slot->restart_lsn + kMaxPeekBytes)
        plan.peek_until = end;
    }
    return OpenLogReader(connection_, tables, plan, anomalies_);
  }

  std::unique_ptr<ExpressionEvaluator> OpenEvaluator() override {
    return CreateEvaluator(connection_, anomalies_.transactions);
  }

  void ReportMissedRows(const TableSchema& table, const std::string& reason) override {
    anomalies_.schema_mismatches.emplace(table.id, reason);
  }

  void FilterEchoes(const DatabaseIds& target_database_ids) override {
    target_database_ids_ = target_database_ids;
  }

  Diagnostics CheckOriginTracking() override {
    return CheckMarkerPublishing(connection_, subscription_.publication);
  }

  void EnableOriginTracking() override { PublishMarkers(connection_); }

  std::optional<int64_t> GetRetainedBytes() override {
    std::optional<int64_t> max_bytes;
    for (const Slot& slot : ListSlots(connection_)) {
      if (slot.in_this_database && !slot.lost && slot.name.starts_with(slot_)) {
        max_bytes = std::max(max_bytes.value_or(0), slot.retained_bytes());
      }
    }
    return max_bytes;
  }

  void Drop() override { DropSlotAndPublication(connection_, slot_); }

 private:
  // Managed services grant the replication privilege in their own ways, so the only reliable check
  // is to connect.
  std::unique_ptr<Connection> TryOpenReplicationConnection(const Record& server,
                                                           Diagnostics& diagnostics) {
    try {
      return std::make_unique<Connection>(connection_.url(), Role::kReplication,
                                          connection_.context());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      diagnostics.push_back(
          {.message = error.diagnostics()[0].message,
           .hint = connection_.is_pooled()
                       ? "use the server's direct URL, if the pooler does not support replication"
                       : fmt::format("ALTER ROLE {} REPLICATION", Quote(server.GetText("role"))),
           .code =
               connection_.is_pooled() ? ErrorCode::kCannotConnect : ErrorCode::kMissingPrivilege});
      return nullptr;
    }
  }

  void CheckPublication(const Record& server, bool started, Diagnostics& diagnostics) const {
    const std::string name = Quote(publication_);
    if (server.GetBool("published")) {
      if (server.GetBool("all_operations")) return;
      diagnostics.push_back(
          {.message = fmt::format("publication {} excludes some kinds of change", name),
           .hint = fmt::format("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, "
                               "truncate'){}{}",
                               name, started ? ", then " : "", started ? kReinitializeHint : ""),
           .code = ErrorCode::kPublicationMismatch});
    } else if (subscription_.publication) {
      diagnostics.push_back({.message = fmt::format("the source has no publication {}", name),
                             .hint = "check its name, or have it created with CREATE PUBLICATION",
                             .code = ErrorCode::kPublicationMismatch});
    } else if (started) {
      diagnostics.push_back(
          {.message = fmt::format("publication {} is gone, so changes have been missed", name),
           .hint = kReinitializeHint,
           .code = ErrorCode::kLogGap});
    } else if (!server.GetBool("may_create")) {
      diagnostics.push_back(
          {.message = "this user may not create a publication on the source",
           .hint = fmt::format("GRANT CREATE ON DATABASE {} TO {}; or name an administrator's "
                               "publication with --publication",
                               Quote(server.GetText("database")), Quote(server.GetText("role"))),
           .code = ErrorCode::kMissingPrivilege});
    }
  }

  void CheckSlot(const Position& position, std::span<const Position> ahead,
                 Diagnostics& diagnostics) {
    const std::optional<Slot> slot = FindSlot(connection_, slot_);
    std::string reason;
    if (!slot) {
      reason = "no longer exists on the source, so changes have been missed";
    } else if (slot->lost) {
      reason =
          "has lost its write-ahead log (see max_slot_wal_keep_size), so changes have been missed";
    } else if (slot->confirmed_flush_lsn > GetLsn(position)) {
      reason = fmt::format(
          "is at {}, past the target's {}: the target was restored from a backup, or something "
          "else has read the slot",
          FormatLsn(slot->confirmed_flush_lsn), FormatLsn(GetLsn(position)));
    } else {
      reason = DescribeMissingWal(*slot, position);
      for (const Position& later : ahead) {
        if (reason.empty()) reason = DescribeMissingWal(*slot, later);
      }
    }
    if (reason.empty()) return;
    diagnostics.push_back({.message = fmt::format("replication slot {} {}", slot_, reason),
                           .hint = kReinitializeHint,
                           .code = ErrorCode::kLogGap});
  }

  // Returns an empty string if this server's WAL contains everything before `reached`.
  [[nodiscard]] std::string DescribeMissingWal(const Slot& slot, const Position& reached) const {
    if (timeline_ends_) {
      const int timeline = GetTimeline(reached);
      const bool is_ancestor =
          timeline_ends_->empty() ? timeline < *timeline_ : timeline_ends_->contains(timeline);
      if (timeline != 1 && timeline != *timeline_ && !is_ancestor) {
        return fmt::format(
            "is on a server that was never on the target's timeline {}: it is not the one that "
            "took over in the failover",
            timeline);
      }
      // WAL that the former primary wrote after a fork is not on this server. Forks before the
      // slot's confirmed position are ignored: the target has already passed them.
      for (const auto& [earlier, fork] : *timeline_ends_) {
        if (earlier < timeline || fork < slot.confirmed_flush_lsn || fork >= GetLsn(reached))
          continue;
        return fmt::format(
            "is on a server that took over at {}, before the target's {}: the target may have "
            "changes that the failover lost",
            FormatLsn(fork), FormatLsn(GetLsn(reached)));
      }
    }
    if (slot.wal_end >= GetLsn(reached)) return "";
    return fmt::format(
        "is on a write-ahead log that ends at {}, before the target's {}: the source was restored "
        "from a backup",
        FormatLsn(slot.wal_end), FormatLsn(GetLsn(reached)));
  }

  bool SetPublicationMembers(const std::set<const Relation*>& required_members) {
    const std::string name = Quote(publication_);
    std::vector<std::string> statements;
    if (catalog_.publication.oid.empty()) {
      statements.push_back(fmt::format(
          "CREATE PUBLICATION {} WITH (publish_via_partition_root = true{})", name,
          catalog_.publication.generated_columns ? ", publish_generated_columns = stored" : ""));
    }
    std::vector<std::string> added;
    std::vector<std::string> dropped;
    for (const auto& [oid, relation] : catalog_.relations) {
      const bool member = !relation.membership.empty();
      if (member != required_members.contains(&relation)) {
        (member ? dropped : added).push_back("ONLY " + Quote(relation.name));
      }
    }
    const std::string alter = "ALTER PUBLICATION " + name;
    if (!dropped.empty()) statements.push_back(alter + " DROP TABLE " + Join(dropped));
    if (!added.empty()) statements.push_back(alter + " ADD TABLE " + Join(added));
    if (!statements.empty()) RunDdl(connection_, statements);
    return !statements.empty();
  }

  Connection& connection_;
  const Catalog& catalog_;
  const Subscription subscription_;
  const std::string slot_;
  const std::string publication_;
  std::optional<int> timeline_;  // Set by Check(), like `timeline_ends_`.
  std::optional<std::map<int, Lsn>> timeline_ends_;
  StreamAnomalies anomalies_;
  DatabaseIds target_database_ids_;
  std::set<std::string> scanned_for_large_objects_;  // Table ids.
};

}  // namespace

std::string GetPublicationName(const Subscription& subscription) {
  return subscription.publication.value_or(kSlotPrefix + subscription.id);
}

std::unique_ptr<ChangeLog> OpenLogicalReplicationLog(Connection& connection, const Catalog& catalog,
                                                     const Subscription& subscription) {
  return std::make_unique<LogicalReplicationLog>(connection, catalog, subscription);
}

}  // namespace tailrace::postgres
