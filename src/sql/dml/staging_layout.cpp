#include "sql/dml/staging_layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::sql {

// Writes a net change's cells in the column order of MakeLoadRequest().
struct StagingLayout::RowReader {
  const StagingLayout& staging;
  const StagedRows& staged;
  MetadataValueGenerator& metadata_values;
  std::vector<size_t> flagged;
  std::vector<Cell> origin;
  std::string flag_characters;

  void operator()(size_t index, std::span<Cell> cells) {
    const TableBinding& binding = staging.binding_;
    const NetChange& row = *staged.rows[index];
    const bool versioned = !staged.versions.empty();
    const std::vector<size_t>& key = binding.schema().key;
    const std::span<Cell> values = cells.first(origin.size());
    if (row.origin && !key.empty()) row.origin.Unpack(origin);
    if (row.latest) {
      row.UnpackLatest(values);
    } else if (key.empty()) {
      row.origin.Unpack(values);
      binding.CheckComparable(values);
    } else {
      std::ranges::fill(values, Cell());
      for (size_t part = 0; versioned && part < key.size(); ++part)
        values[key[part]] = origin[key[part]];
    }
    metadata_values.FillValues(binding.metadata_columns, cells.subspan(values.size()),
                               row.soft_deleted, versioned ? staged.versions[index] : 0);
    auto out = cells.begin() + std::ssize(binding.columns);
    for (const size_t column : key) *out++ = row.origin ? origin[column] : Cell();

    const bool update = row.origin && row.latest;
    const char* insert_or_delete = row.latest ? "I" : "D";
    *out++ = Cell::FromBytes(update ? "U" : insert_or_delete);
    *out++ =
        update && !versioned && (row.key_changed || !staged.merges) ? Cell::FromBytes("Y") : Cell();
    if (flagged.empty()) return;
    if (staging.packed_flags.empty()) {
      for (const size_t column : flagged)
        *out++ = values[column].absent() ? Cell::FromBytes("Y") : Cell();
    } else {
      flag_characters.clear();
      for (const Cell& value : values) flag_characters += value.absent() ? 'Y' : 'N';
      *out = Cell::FromBytes(flag_characters);
    }
    std::ranges::replace_if(values, &Cell::absent, Cell());
  }
};

StagingLayout::StagingLayout(const TableBinding& binding, const Dialect& dialect)
    : StagingSchema(binding, {dialect.features().max_name_bytes, dialect.features().max_columns}),
      binding_(binding),
      dialect_(dialect),
      reinsert_(GenerateName("REINSERT")) {
  // The name hashes the table and its columns, so a staging table left by an earlier writer is
  // compatible.
  table_ = dialect.QuoteTemporaryTable(fmt::format(
      "_tailrace_stage_{:016x}", StableHash(binding.table + FormatColumnDefinitions(ListColumns()) +
                                            Join(ListIndexClauses()))));
}

std::vector<TypedSql> StagingLayout::ListColumns() const {
  std::vector<TypedSql> columns;
  const auto define = [&](const std::string& name, const Type& type) {
    if (!name.empty()) columns.push_back({dialect_.Quote(name), &type});
  };
  // The columns that every statement reads come first, where a row store decodes them fastest.
  define(operation, flag_type_);
  define(reinsert_, flag_type_);
  for (size_t part = 0; part < old_key.size(); ++part)
    define(old_key[part], binding_.columns[binding_.schema().key[part]].type);
  for (const TargetColumn& column : binding_.columns) define(column.name, column.type);
  for (const TargetColumn& column : binding_.target_only_columns) define(column.name, column.type);
  for (const std::string& flag : flags) define(flag, flag_type_);
  define(packed_flags, packed_flags_type_);
  return columns;
}

// If the target table has no index on its key, the join needs one on the staging table.
std::vector<std::string> StagingLayout::ListIndexClauses() const {
  if (binding_.traits.key_enforced) return {};
  std::vector<std::string> indexes;
  for (const auto* names : {&old_key, &binding_.traits.key}) {
    std::vector<TypedSql> columns;
    for (const size_t column : binding_.schema().key)
      columns.push_back({dialect_.Quote((*names)[columns.size()]), &binding_.columns[column].type});
    if (std::string clause = dialect_.BuildIndexClause(columns); !clause.empty())
      indexes.push_back(std::move(clause));
  }
  return indexes;
}

BulkLoadRequest StagingLayout::MakeLoadRequest(const StagedRows& staged,
                                               MetadataValueGenerator& metadata_values) const {
  const TableSchema& schema = binding_.schema();
  BulkLoadRequest load{
      .table = table_, .columns = binding_.load_columns, .rows = staged.rows.size()};
  RowReader reader{.staging = *this, .staged = staged, .metadata_values = metadata_values};
  reader.origin.resize(schema.columns.size());
  for (size_t column = 0; column < schema.columns.size(); ++column) {
    if (staged.absent[column]) reader.flagged.push_back(column);
  }
  for (size_t part = 0; part < old_key.size(); ++part) {
    load.columns.emplace_back(binding_.load_columns[schema.key[part]]).name = old_key[part];
  }
  const auto add_flag = [&](const std::string& name) {
    static const Column text_column;
    load.columns.push_back({.name = name, .source = &text_column, .type = text_column.type});
  };
  add_flag(operation);
  add_flag(reinsert_);
  if (packed_flags.empty()) {
    for (const size_t column : reader.flagged) add_flag(flags[column]);
  } else if (!reader.flagged.empty()) {
    add_flag(packed_flags);
  }
  load.read_row = std::move(reader);
  load.format_key = [&](size_t row) { return FormatRowKey(schema, *staged.rows[row]); };
  return load;
}

std::string StagingLayout::BuildTargetOnlyEnrichment() const {
  const StagingFragments fragments = MakeFragments();
  std::vector<std::string> assignments{reinsert() + " = 'Y'"};
  assignments.append_range(fragments.BuildTargetOnlyAssignments("t"));
  return dialect_.BuildUpdateFrom({table_, "s"}, assignments, {binding_.target.own_rows, "t"},
                                  fragments.MatchNewKey());
}

}  // namespace tailrace::sql
