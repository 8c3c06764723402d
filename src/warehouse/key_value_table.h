#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/connector_support/key_value_metadata.h"
#include "warehouse/commit_journal.h"
#include "warehouse/staging_loader.h"

namespace tailrace::warehouse {

// A key-value store of texts in the other rows of a CommitJournal's table. Only the process that
// owns the head row modifies them, so cached reads stay valid.
class KeyValueTable final : public KeyValueStore {
 public:
  using Texts = std::map<std::string, std::string>;

  KeyValueTable(Warehouse& warehouse, TemporaryTables& temporary_tables, TableName table)
      : warehouse_(warehouse), temporary_tables_(temporary_tables), table_(std::move(table)) {}

  // Caches all IDs, and returns the texts whose IDs start with `prefix`.
  Texts Load(const std::string& prefix);

  [[nodiscard]] std::vector<std::string> ListKeys(std::string_view prefix) const override;
  Texts Fetch(const std::vector<std::string>& ids) override;
  void Put(const std::string& id, std::string_view text) override;
  void Erase(const std::string& id) override;
  [[nodiscard]] bool changed() const { return !edits_.empty(); }
  // Returns the statements that apply the edits. Requires changed().
  TableStatements BuildEditStatements();
  // See CommitJournal::LongTextEncoder.
  std::string EncodeLongText(const std::string& text);
  void MarkCommitted();
  void Abort();

 private:
  // Offset and size in `spool_`, or nullopt for a removed text.
  using Extent = std::optional<std::pair<uint64_t, size_t>>;

  Texts Select(const std::string& condition);
  [[nodiscard]] std::string ReadSpooledText(const Extent& extent) const;
  std::string BuildEditedRows();
  void StageRow(const std::string& id, int64_t piece, std::string_view body);

  Warehouse& warehouse_;
  TemporaryTables& temporary_tables_;
  const TableName table_;
  const std::string quoted_ = warehouse_.dialect().QuoteTable(table_);
  std::set<std::string, std::less<>> stored_;
  std::map<std::string, Extent> edits_;
  std::optional<FileHandle> spool_;
  std::optional<StagingLoader> loader_;
};

}  // namespace tailrace::warehouse
