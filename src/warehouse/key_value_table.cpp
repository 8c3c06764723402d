#include "warehouse/key_value_table.h"

#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace::warehouse {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;
// Edits above either limit go through a staging table.
constexpr size_t kMaxLiteralBytes = 100'000;
constexpr size_t kMaxLiteralEdits = 50;
constexpr size_t kMaxIdsPerQuery = 1000;
// Each edit has a row with this `piece` value, which deletes the old pieces.
constexpr int64_t kTombstonePiece = -1;

}  // namespace

KeyValueTable::Texts KeyValueTable::Load(const std::string& prefix) {
  Texts texts = Select("id LIKE " + warehouse_.dialect().QuoteLiteral(prefix + "%"));
  stored_.clear();
  const Cursor next =
      warehouse_.Select(fmt::format("SELECT id FROM {} WHERE piece = 0 AND id <> 'head'", quoted_));
  for (TextRow row; next(row);) stored_.insert(row.at(0).value());
  return texts;
}

KeyValueTable::Texts KeyValueTable::Select(const std::string& condition) {
  Texts texts;
  const Cursor next = warehouse_.Select(
      fmt::format("SELECT id, body FROM {} WHERE {} ORDER BY id, piece", quoted_, condition));
  for (TextRow row; next(row);) texts[row.at(0).value()] += row.at(1).value_or("");
  return texts;
}

std::vector<std::string> KeyValueTable::ListKeys(std::string_view prefix) const {
  std::set<std::string> ids;
  for (auto entry = stored_.lower_bound(prefix);
       entry != stored_.end() && entry->starts_with(prefix); ++entry)
    ids.insert(*entry);
  for (const auto& [id, extent] : edits_) {
    if (!extent) ids.erase(id);
    if (extent && id.starts_with(prefix)) ids.insert(id);
  }
  return {ids.begin(), ids.end()};
}

KeyValueTable::Texts KeyValueTable::Fetch(const std::vector<std::string>& ids) {
  Texts texts;
  std::vector<std::string> requested;
  for (const std::string& id : ids) {
    if (const auto edit = edits_.find(id); edit != edits_.end()) {
      if (edit->second) texts[id] = ReadSpooledText(edit->second);
    } else if (stored_.contains(id)) {
      requested.push_back(warehouse_.dialect().QuoteLiteral(id));
    }
    if (!requested.empty() && (requested.size() == kMaxIdsPerQuery || &id == &ids.back()))
      texts.merge(Select(fmt::format("id IN ({})", Join(std::exchange(requested, {})))));
  }
  return texts;
}

void KeyValueTable::Put(const std::string& id, std::string_view text) {
  if (!spool_) spool_ = FileHandle::CreateTemporary();
  edits_[id] = {spool_->size(), text.size()};
  spool_->Write(text);
}

void KeyValueTable::Erase(const std::string& id) {
  if (stored_.contains(id)) {
    edits_[id].reset();
  } else {
    edits_.erase(id);
  }
}

std::string KeyValueTable::ReadSpooledText(const Extent& extent) const {
  std::string text;
  spool_->Read(extent->first, extent->second, text);
  return text;
}

TableStatements KeyValueTable::BuildEditStatements() {
  return TableStatements{
      table_, [this, rows = BuildEditedRows()](const StatementFencing* fencing) {
        return std::vector<ApplyStatement>{{fmt::format(
            "MERGE INTO {} AS t USING (SELECT * FROM {} AS s WHERE s.id <> 'head' AND {}) "
            "AS s ON t.id = s.id AND s.piece < 0 WHEN MATCHED THEN DELETE WHEN NOT MATCHED "
            "AND s.piece >= 0 THEN INSERT (id, piece, body) VALUES (s.id, s.piece, s.body)",
            quoted_, rows, fencing != nullptr ? fencing->fence(0) : "TRUE")}};
      }};
}

std::string KeyValueTable::BuildEditedRows() {
  const Dialect& dialect = warehouse_.dialect();
  const bool small =
      edits_.size() <= kMaxLiteralEdits && (!spool_ || spool_->size() <= kMaxLiteralBytes);
  std::vector<std::string> selects;
  const auto add = [&](const std::string& id, int64_t piece, std::string_view body) {
    if (!small) return StageRow(id, piece, body);
    selects.push_back(fmt::format("SELECT {} AS id, {} AS piece, {} AS body",
                                  dialect.QuoteLiteral(id), piece, dialect.QuoteLiteral(body)));
  };
  for (const auto& [id, extent] : edits_) {
    add(id, kTombstonePiece, "");
    if (!extent) continue;
    const std::string text = ReadSpooledText(extent);
    std::string_view remaining = text;
    for (int64_t piece = 0; piece == 0 || !remaining.empty(); ++piece) {
      const std::string_view body = TruncateUtf8(remaining, kPieceBytes);
      add(id, piece, body);
      remaining.remove_prefix(body.size());
    }
  }
  if (small) return "(" + Join(selects, " UNION ALL ") + ")";
  loader_->Flush();
  return dialect.QuoteTable(loader_->name());
}

std::string KeyValueTable::EncodeLongText(const std::string& text) {
  if (text.size() <= kMaxLiteralBytes) return warehouse_.dialect().QuoteLiteral(text);
  const int64_t piece = loader_ ? loader_->row_count() : 0;
  StageRow("head", piece, text);
  loader_->Flush();
  return fmt::format("(SELECT max(body) FROM {} WHERE id = 'head' AND piece = {})",
                     warehouse_.dialect().QuoteTable(loader_->name()), piece);
}

void KeyValueTable::StageRow(const std::string& id, int64_t piece, std::string_view body) {
  if (!loader_) {
    const Type text{.native = warehouse_.MapType({})};
    Type number{.kind = TypeKind::kInteger, .size = 64};
    number.native = warehouse_.MapType(number);
    loader_.emplace(warehouse_, StagingTable{temporary_tables_.AllocateName(table_),
                                             {{"id", text}, {"piece", number}, {"body", text}}});
  }
  loader_->row().Append(0, Text{id});
  loader_->row().Append(1, piece);
  loader_->row().Append(2, Text{body});
  loader_->EndRow();
}

void KeyValueTable::MarkCommitted() {
  for (const auto& [id, extent] : edits_) {
    if (extent) {
      stored_.insert(id);
    } else {
      stored_.erase(id);
    }
  }
  Abort();
  if (!loader_ || !loader_->reached_load_limit()) return;
  temporary_tables_.Drop(loader_->name());
  loader_.reset();
}

void KeyValueTable::Abort() {
  edits_.clear();
  spool_.reset();
  if (loader_) loader_->Reset();
}

}  // namespace tailrace::warehouse
