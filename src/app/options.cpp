#include "app/options.h"

#include <fmt/format.h>

namespace tailrace::app {
namespace {

using Text = const std::string&;

void AddTable(Request& request, Text text) {
  auto& tables = request.sync.selection.tables;
  if (!tables) tables.emplace();
  const auto [from, to] = SplitAssignment(text);
  if (from.empty()) {
    tables->push_back({.from = ParseName(to)});
  } else if (to.empty() || to.starts_with('.') || to.ends_with('.') ||
             Lowercase(to.substr(to.find('.') + 1)).starts_with("_tailrace")) {
    throw std::invalid_argument("FROM=TABLE or FROM=SCHEMA.TABLE, not named _tailrace...");
  } else {
    tables->push_back({from, to});
  }
}

void AddExclusion(Request& request, Text text) {
  auto& exclude = request.sync.selection.exclude;
  if (!exclude) exclude.emplace();
  if (!text.empty()) exclude->push_back(text);
}

// If the option is repeated for one table, the lists are concatenated.
void AddColumns(PerTable<std::vector<std::string>>& lists, Text text) {
  const auto [table, names] = SplitAssignment(text);
  lists[table].append_range(ParseNames(names));
}

template <typename T>
void SetTableChoice(PerTable<T>& values, Text text,
                    std::initializer_list<std::pair<const char*, T>> choices) {
  const auto [table, choice] = SplitAssignment(text);
  values[table] = ParseChoice(choice, choices);
}

void SetTableFlag(PerTable<bool>& values, Text text) {
  SetTableChoice(values, text, {{"no", false}, {"yes", true}, {"false", false}, {"true", true}});
}

// If the option is repeated for one table, the conditions are combined with AND.
void AddCondition(Request& request, Text text) {
  const auto [table, condition] = SplitAssignment(text);
  if (table.empty() || condition.find_first_not_of(" \t\n") == std::string::npos) {
    throw std::invalid_argument("a table and a condition, such as 'orders=id < 100'");
  }
  std::string& combined = request.sync.where[table];
  combined = combined.empty() ? condition : fmt::format("({}\n) AND ({}\n)", combined, condition);
}

void SetCommit(Request& request, Text text) {
  const std::string keyword = NormalizeKeyword(text);
  request.copy.commit = keyword == "all" ? CommitScope::kAll : CommitScope::kTable;
  if (keyword == "all" || keyword == "table") return;
  request.copy.commit = CommitScope::kRows;
  request.copy.commit_rows = ToNumber<uint32_t>(text).value_or(0);
  if (request.copy.commit_rows == 0)
    throw std::invalid_argument("table, all, or a positive number of rows");
}

void SetJobs(Request& request, Text text) {
  constexpr size_t kMaxJobs = 64;
  request.sync.jobs = ToNumber<size_t>(text).value_or(0);
  if (request.sync.jobs == 0 || request.sync.jobs > kMaxJobs)
    throw std::invalid_argument("an integer from 1 to 64");
}

void SetFileSize(Request& request, Text text) {
  request.lake_option = "--file-size";
  request.files.max_file_bytes = ParseSize(text);
  if (request.files.max_file_bytes > FileOptions::kFileSizeLimitBytes)
    throw std::invalid_argument("a size of at most 4GiB");
}

void SetCompression(Request& request, Text text) {
  using enum Compression;
  request.lake_option = "--compression";
  request.files.compression = ParseChoice<Compression>(
      text,
      {{"zstd", kZstd}, {"snappy", kSnappy}, {"gzip", kGzip}, {"lz4", kLz4}, {"none", kNone}});
}

void SetFileFormat(Request& request, Text text) {
  request.lake_option = "--format";
  SetTableChoice(request.sync.selection.json_lines, text, {{"parquet", false}, {"json", true}});
}

void SetFeedFormat(Request& request, Text text) {
  using enum formats::Format;
  request.feed = ParseChoice<formats::Format>(text, {{"auto", kAuto},
                                                     {"debezium", kDebezium},
                                                     {"maxwell", kMaxwell},
                                                     {"canal", kCanal},
                                                     {"wal2json", kWal2json},
                                                     {"goldengate", kGoldenGate}});
}

void AddAllowedRisk(Request& request, Text text) {
  if (!std::ranges::contains(kRiskNames, NormalizeKeyword(text)))
    throw InvalidChoiceError({kRiskNames.begin(), kRiskNames.end()});
  request.sync.allowed_risks.insert(NormalizeKeyword(text));
}

std::vector<Option> MakeOptions() {
  using enum Arity;
  using enum Command;
  return {
      {"once",
       kFlag,
       "",
       "Apply all changes committed so far, then exit",
       {kSync},
       [](Request& r, Text) { r.sync.once = true; }},
      {"table",
       kRepeated,
       "GLOB[=TO]",
       "Tables to include, optionally with a target name (all)",
       {kSync, kCopy, kVerify},
       AddTable},
      {"exclude", kRepeated, "GLOB", "Tables to exclude", {kSync, kCopy, kVerify}, AddExclusion},
      {"schema",
       kRepeated,
       "[FROM=]TO",
       "Target schema for all tables, or for those of source schema FROM",
       {kSync, kCopy, kVerify},
       [](Request& r, Text text) {
         const auto [from, to] = SplitAssignment(text);
         r.sync.selection.schemas[from] = ParseName(to);
       }},
      {"columns",
       kRepeated,
       "[TABLE=]A,B",
       "Copy only these columns",
       {kSync, kCopy, kVerify},
       [](Request& r, Text text) { AddColumns(r.sync.selection.columns, text); }},
      {"exclude-columns",
       kRepeated,
       "[TABLE=]A,B",
       "Columns to exclude",
       {kSync, kCopy, kVerify},
       [](Request& r, Text text) { AddColumns(r.sync.selection.exclude_columns, text); }},
      {"key",
       kRepeated,
       "[TABLE=]A,B",
       "The columns that identify a row (its primary key)",
       {kSync, kCopy, kVerify},
       [](Request& r, Text text) { AddColumns(r.sync.selection.keys, text); }},
      {"where",
       kRepeated,
       "TABLE=CONDITION",
       "Row filter, in the source's SQL dialect (all rows)",
       {kCopy, kVerify},
       AddCondition},
      {"deletes",
       kRepeated,
       "[TABLE=]HOW",
       "apply deletes, or mark the rows with _tailrace_deleted, a soft delete (apply)",
       {kSync},
       [](Request& r, Text text) {
         SetTableChoice(r.sync.selection.soft_deletes, text, {{"apply", false}, {"mark", true}});
       }},
      {"loaded-at",
       kRepeated,
       "[TABLE=]yes|no",
       "Add the column _tailrace_loaded_at (no)",
       {kSync, kCopy},
       [](Request& r, Text text) { SetTableFlag(r.sync.selection.loaded_at, text); },
       "",
       "yes"},
      {"raw-text",
       kRepeated,
       "[TABLE=]yes|no",
       "Transfer text as bytes, without checking or converting its encoding (no)",
       {kSync, kCopy, kVerify},
       [](Request& r, Text text) { SetTableFlag(r.sync.selection.raw_text, text); },
       "",
       "yes"},
      {"feed",
       kOnce,
       "FORMAT",
       "Event format of a feed: auto, debezium, maxwell, canal, wal2json or goldengate (auto)",
       {kSync},
       SetFeedFormat},
      {"format",
       kRepeated,
       "[TABLE=]FORMAT",
       "File format of a lake: parquet or json (parquet)",
       {kSync, kCopy},
       SetFileFormat},
      {"file-size",
       kOnce,
       "SIZE",
       "Maximum size of a lake data file (250MB)",
       {kSync, kCopy},
       SetFileSize},
      {"compression",
       kOnce,
       "CODEC",
       "Parquet compression codec: zstd, snappy, gzip, lz4 or none (zstd)",
       {kSync, kCopy},
       SetCompression},
      {"mode",
       kRepeated,
       "[TABLE=]MODE",
       "Load mode for a target table that has rows: replace, overwrite, merge, insert, update, "
       "delete, append or none (fail)",
       {kSync, kCopy},
       [](Request& r, Text text) {
         SetTableChoice(r.sync.mode, text,
                        {{"replace", LoadMode::kReplace},
                         {"table-replace", LoadMode::kReplace},
                         {"overwrite", LoadMode::kOverwrite},
                         {"source-correct", LoadMode::kOverwrite},
                         {"merge", LoadMode::kMerge},
                         {"target-correct", LoadMode::kMerge},
                         {"insert", LoadMode::kInsert},
                         {"append-only", LoadMode::kInsert},
                         {"update", LoadMode::kUpdate},
                         {"delete", LoadMode::kDelete},
                         {"append", LoadMode::kAppend},
                         {"none", LoadMode::kNone}});
       }},
      {"recopy",
       kRepeated,
       "GLOB",
       "Reload these tables; '*' also reinitializes the pipeline after a lost slot",
       {kSync},
       [](Request& r, Text text) { r.sync.recopy.push_back(ParseName(text)); }},
      {"on-schema-change",
       kOnce,
       "WHAT",
       "When a source table is altered: follow, keep (never drop a column) or stop (follow)",
       {kSync},
       [](Request& r, Text text) {
         using enum OnSchemaChange;
         r.sync.on_schema_change = ParseChoice<OnSchemaChange>(
             text, {{"follow", kFollow}, {"keep", kKeep}, {"stop", kStop}});
       }},
      {"strategy",
       kRepeated,
       "[TABLE=]NAME",
       "How changes are applied: auto, staged, merge, insert-delete, insert-merge, "
       "grouped or ordered (auto)",
       {kSync},
       [](Request& r, Text text) {
         SetTableChoice(r.sync.strategy, text,
                        {{"auto", ApplyStrategy::kAuto},
                         {"staged", ApplyStrategy::kStaged},
                         {"merge", ApplyStrategy::kMerge},
                         {"in-memory-merge", ApplyStrategy::kMerge},
                         {"insert-delete", ApplyStrategy::kInsertDelete},
                         {"insert-merge", ApplyStrategy::kInsertMerge},
                         {"grouped", ApplyStrategy::kGrouped},
                         {"none", ApplyStrategy::kGrouped},
                         {"ordered", ApplyStrategy::kOrdered}});
       }},
      {"send",
       kRepeated,
       "[TABLE=]MODE",
       "Initial insert method: auto, bulk, multi-row, batch or single (auto)",
       {kSync, kCopy},
       [](Request& r, Text text) {
         using enum SendMode;
         SetTableChoice(r.sync.send, text,
                        {{"auto", kAuto},
                         {"bulk", kBulk},
                         {"multi-row", kMultiRow},
                         {"batch", kBatch},
                         {"single", kSingle}});
       }},
      {"batch-size",
       kOnce,
       "ROWS",
       "Maximum number of rows in one load, statement or batch",
       {kSync, kCopy},
       [](Request& r, Text text) { r.sync.batch_size = ParseCount(text); }},
      {"on-error",
       kOnce,
       "WHAT",
       "When the target rejects a row: stop, skip-row or skip-table (stop)",
       {kSync, kCopy},
       [](Request& r, Text text) {
         using enum OnError;
         r.sync.on_error = ParseChoice<OnError>(
             text, {{"stop", kStop}, {"skip-row", kSkipRow}, {"skip-table", kSkipTable}});
       }},
      {"commit",
       kOnce,
       "WHEN",
       "Commit after each table, after all, or every N rows (table; all where related tables are "
       "replaced)",
       {kCopy},
       SetCommit},
      {"isolation",
       kOnce,
       "LEVEL",
       "Isolation level of the source transaction: read-uncommitted, read-committed, "
       "repeatable-read or serializable (repeatable-read)",
       {kCopy},
       [](Request& r, Text text) {
         r.copy.isolation =
             ParseChoice<Isolation>(text, {{"read-uncommitted", Isolation::kReadUncommitted},
                                           {"read-committed", Isolation::kReadCommitted},
                                           {"repeatable-read", Isolation::kRepeatableRead},
                                           {"serializable", Isolation::kSerializable}});
         r.has_isolation = true;
       }},
      {"lock",
       kOnce,
       "SCOPE",
       "Scope of the source transaction and its locks: all or table (all)",
       {kCopy},
       [](Request& r, Text text) {
         r.copy.lock_all = ParseChoice<bool>(text, {{"all", true}, {"table", false}});
       }},
      {"order",
       kOnce,
       "ORDER",
       "Table load order: foreign-keys, listed or any (foreign-keys)",
       {kCopy},
       [](Request& r, Text text) {
         using enum TableOrder;
         r.copy.order = ParseChoice<TableOrder>(
             text, {{"foreign-keys", kForeignKeys}, {"listed", kListed}, {"any", kAny}});
       }},
      {"unlogged",
       kFlag,
       "",
       "Disable the target's logging during the load, where supported",
       {kCopy},
       [](Request& r, Text) { r.copy.unlogged = true; }},
      {"repair",
       kFlag,
       "",
       "Repair the rows that differ",
       {kVerify},
       [](Request& r, Text) { r.verify.repair = true; }},
      {"show",
       kOnce,
       "ROWS",
       "Maximum number of keys to list per kind of difference and table (100)",
       {kVerify},
       [](Request& r, Text text) { r.verify.max_reported_rows = ParseCount(text); }},
      {"jobs",
       kOnce,
       "N",
       "Workers that read a large table (the number of CPU cores, at most 4)",
       {kSync, kCopy, kVerify},
       SetJobs},
      {"interval",
       kOnce,
       "TIME",
       "Maximum time that a change waits for its cycle (100ms; DuckDB and directories 1s; object "
       "stores 60s)",
       {kSync},
       [](Request& r, Text text) { r.sync.interval = ParseDuration(text); }},
      {"memory",
       kOnce,
       "SIZE",
       "Memory limit for buffered rows (256MiB)",
       {kSync, kCopy, kVerify},
       [](Request& r, Text text) { r.sync.memory_limit_bytes = ParseSize(text); }},
      {"publication",
       kOnce,
       "NAME",
       "Use an administrator's publication; it is never altered",
       {kSync},
       [](Request& r, Text text) { r.sync.selection.publication = ParseName(text); }},
      {"fix-source",
       kFlag,
       "",
       "Let tailrace set REPLICA IDENTITY FULL where a table needs it",
       {kSync},
       [](Request& r, Text) { r.sync.fix_source = true; }},
      {"allow",
       kRepeated,
       "RISK",
       "Accept a risk that an error message names, such as target-triggers",
       {kSync, kCopy, kVerify, kStatus, kRejects, kSlots, kDrop},
       AddAllowedRisk},
      {"listen",
       kOnce,
       "[HOST:]PORT",
       "Serve a dashboard, /metrics and /healthz at this address; HOST defaults to 127.0.0.1",
       {kSync, kRun},
       [](Request& r, Text text) { r.listen.address = ParseAddress(text); }},
      {"token-file",
       kOnce,
       "FILE",
       "File that contains the access token for --listen ($TAILRACE_TOKEN)",
       {kSync, kRun},
       [](Request& r, Text text) { r.listen.token_file = ParseName(text); }},
      {"dry-run",
       kFlag,
       "",
       "Check the source and target and print the plan, with its reasons; change nothing",
       {kSync, kCopy, kRun},
       [](Request& r, Text) { r.dry_run = true; }},
      {"verbose",
       kFlag,
       "",
       "With --dry-run, also print each column and the SQL",
       {kSync, kCopy, kRun},
       [](Request& r, Text) { r.verbose = true; },
       "v"},
      {"retry",
       kFlag,
       "",
       "Apply the rejected rows that the target now accepts",
       {kRejects},
       [](Request& r, Text) { r.retry = true; }},
      {"force",
       kFlag,
       "",
       "Drop even if changes are unapplied, loads unfinished or rejects unresolved",
       {kDrop},
       [](Request& r, Text) { r.force = true; }},
      {"name",
       kOnce,
       "NAME",
       "Pipeline name, which distinguishes the pipelines of one target (default)",
       {kSync, kCopy, kVerify, kStatus, kRejects, kDrop},
       [](Request& r, Text text) {
         r.sync.name = ParseName(text);
         r.has_name = true;
       }},
      {"staging-schema",
       kOnce,
       "NAME",
       "The target schema for the pipeline's state",
       {kSync, kCopy, kVerify, kStatus, kRejects, kDrop},
       [](Request& r, Text text) { r.staging_schema = ParseName(text); }},
      {"drop",
       kOnce,
       "NAME",
       "Drop this slot and its publication",
       {kSlots},
       [](Request& r, Text text) { r.slot_to_drop = ParseName(text); }},
      {"json",
       kFlag,
       "",
       "Print the result as JSON",
       {kSync, kCopy, kVerify, kStatus, kRejects, kSlots, kDrop, kRun},
       [](Request& r, Text) { r.json = true; }},
  };
}

}  // namespace

const char* ToString(Command command) {
  constexpr std::array kNames{"sync",  "copy", "verify", "status",    "rejects",
                              "slots", "drop", "run",    "completion"};
  return kNames.at(static_cast<size_t>(command));
}

std::vector<std::string> Option::ListChoices() const {
  try {
    Request unused_request;
    apply(unused_request, "");
  } catch (const InvalidChoiceError& error) {
    return error.choices;
  } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): not an enumeration.
  }
  return {};
}

void Option::ApplyTo(Request& request, const std::string& text) const {
  try {
    apply(request, text);
  } catch (const std::invalid_argument& expected) {
    ThrowUsageError(fmt::format("--{} cannot be '{}'", name, text),
                    fmt::format("specify {}", expected.what()));
  }
}

std::span<const Option> GetAllOptions() {
  static const std::vector<Option> options = MakeOptions();
  return options;
}

void ThrowUsageError(std::string message, std::string hint) {
  throw Error(ErrorKind::kUsage, {.message = std::move(message), .hint = std::move(hint)});
}

}  // namespace tailrace::app
