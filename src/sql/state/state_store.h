#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/state/state_repository.h"
#include "model/state/state_store_options.h"
#include "sql/spi/session.h"

namespace tailrace::sql {

inline constexpr const char* kPipelinesTable = "_tailrace_pipelines";
inline constexpr const char* kTableStatesTable = "_tailrace_tables";

// Stores one pipeline's state in two tables of the target. See docs/reference/state.md.
class SqlStateStore {
 public:
  SqlStateStore(Session& session, StatementBatch& statement_batch, StateStoreOptions options);

  // Finds the pipeline in whichever schema holds it.
  std::optional<PipelineState> Load();
  std::vector<PipelineState> LoadAll();
  // See MultiWriter::LockState().
  std::optional<PipelineState> Lock();

  // Returns the reasons why a new pipeline's state cannot be stored.
  Diagnostics CheckWritable();

  // Maps the NormalizeName() of each table of another pipeline to that pipeline's name.
  std::map<std::string, std::string> LoadTableOwners();
  [[nodiscard]] std::string NormalizeName(const TableName& name) const;

  // Adds the statements that store `update`. Call MarkCommitted() after the commit.
  void Save(const StateUpdate& update);
  void MarkCommitted(const StateUpdate& update) { revision_ += update.pipeline != nullptr ? 1 : 0; }

  void DeleteState();
  // Drops both tables if they hold no pipeline. Returns true if it dropped them.
  bool DropIfUnused();

  // The schema that holds, or will hold, the pipeline's state.
  [[nodiscard]] const std::string& schema() const { return schema_; }

 private:
  struct PipelineLocation {
    std::string schema;
    std::string pipeline;
    int64_t format;
  };

  std::vector<PipelineLocation> FindPipelines();
  PipelineState ReadState(const PipelineLocation& location, int64_t& revision);
  template <typename... Values>
  std::string FormatSql(std::string_view pattern, const Values&... values) const;
  std::string LockTableState(const TableState& table);
  void CreateTables();
  void SaveTables(const StateUpdate& update);
  [[nodiscard]] std::string BuildRowCondition(const TableState& table) const;
  [[nodiscard]] std::string QuotePipelinesTable(const std::string& schema) const {
    return dialect_.QuoteTable({schema, kPipelinesTable});
  }
  [[nodiscard]] std::string QuoteTableStatesTable(const std::string& schema) const {
    return dialect_.QuoteTable({schema, kTableStatesTable});
  }

  Session& session_;
  StatementBatch& statement_batch_;
  const Dialect& dialect_ = session_.dialect();
  const StateStoreOptions options_;
  const std::string name_ = dialect_.QuoteLiteral(options_.pipeline);
  std::string schema_;
  int64_t revision_ = 0;  // 0 if the pipeline is not stored.
};

// Reads the states of the pipelines that are stored in `schema`, for
// Source::ListInboundPipelines(). `query` runs SQL on the source.
std::vector<PipelineState> ReadPipelineStates(
    const std::function<TextRows(const std::string&)>& query, const Dialect& dialect,
    const std::string& schema);

}  // namespace tailrace::sql
