#include "warehouse/precheck.h"

#include <fmt/format.h>

#include <array>

#include "common/strings.h"
#include "sql/dml/load_mode_statements.h"
#include "warehouse/sql_fragments.h"

namespace tailrace::warehouse {
namespace {

using Action = StagedOperation::Action;

std::string BuildConditionalCount(const std::string& condition) {
  return fmt::format("count(CASE WHEN {} THEN 1 END)", condition);
}

std::string BuildCountsQuery(size_t index, std::array<std::string, 4> numbers,
                             const std::string& from) {
  std::string sql = fmt::format("SELECT {} AS n", index);
  for (size_t column = 0; column < numbers.size(); ++column)
    sql += fmt::format(", {} AS n{}", numbers[column].empty() ? "0" : numbers[column], column);
  return sql + " FROM " + from;
}

class PrecheckBuilder : OperationFragments {
 public:
  PrecheckBuilder(const StagedOperation& staged, bool cleared)
      : OperationFragments(staged), cleared_(cleared) {}

  [[nodiscard]] std::string BuildPrecheck(size_t index) const {
    const Action action = staged_.action;
    if (action == Action::kClear) return BuildCountsQuery(index, {"count(*)"}, binding_.table);
    const bool changes = action == Action::kChange || action == Action::kVersions;
    if (staged_.keyless()) {
      const bool matches = action == Action::kMatchRows || (changes && staged_.deletes > 0);
      return matches ? CountKeylessMatches(index) : "";
    }
    if (changes) return CountDrift(index);
    if (action != Action::kAdd && action != Action::kMatchRows) return "";
    return BuildCountsQuery(
        index, {cleared_ ? "" : BuildConditionalCount(MatchJoinedRow("t")), "count(*)"},
        JoinDistinctRows(""));
  }

  [[nodiscard]] std::string BuildViolations(const std::string& fence) const {
    const bool adds = staged_.action == Action::kAdd;
    if (staged_.keyless() || (!adds && !staged_.requires_old_rows)) return "";
    std::vector<std::string> items{QualifyName("s", layout_.row_number)};
    for (const size_t column : binding_.schema().key) {
      const size_t index = items.size() - 1;
      const std::string key =
          adds ? QualifyColumn("s", column) : QualifyName("s", layout_.old_key[index]);
      items.push_back(fmt::format(
          "{} AS k{}", layout_.dialect.CastToText(key, binding_.columns[column].type), index));
    }
    if (adds) {
      return fmt::format("SELECT {} FROM {} WHERE {} > 1{}", Join(items), JoinDistinctRows(fence),
                         QualifyName("s", layout_.row_count),
                         cleared_ ? "" : " OR " + MatchJoinedRow("t"));
    }
    return fmt::format("SELECT {} FROM {} AS s{} WHERE {}", Join(items), SelectStagedRows(fence),
                       BuildLeftJoin("o", MatchOldKeyInRange()), MatchUnappliableRow());
  }

 private:
  // Counts upserts, restored rows, discarded rows, and rows that cannot be applied.
  [[nodiscard]] std::string CountDrift(size_t index) const {
    std::array<std::string, 4> numbers;
    std::string from = SelectStagedRows() + " AS s";
    if (staged_.has_new_keys) {
      from += BuildLeftJoin("t", MatchNewKeyInRange());
      numbers[0] = BuildConditionalCount(fmt::format("{} IS NOT NULL AND {} AND NOT {}",
                                                     QualifyName("s", layout_.is_new_key),
                                                     MatchJoinedRow("t"), MatchSoftDeleted("t")));
    }
    if (staged_.has_old_keys) {
      from += BuildLeftJoin("o", MatchOldKeyInRange());
      const std::string dropped = fmt::format("({} OR {})", MatchOperation('D'), MatchAnyAbsent());
      numbers[1] = BuildConditionalCount(MatchMissingOldRow() + " AND NOT " + dropped);
      numbers[2] = BuildConditionalCount(MatchMissingOldRow() + " AND " + dropped);
      numbers[3] = BuildConditionalCount(MatchUnappliableRow());
    }
    return BuildCountsQuery(index, numbers, from);
  }

  // Counts the staged keyless rows that should match an identical target row and do.
  [[nodiscard]] std::string CountKeylessMatches(size_t index) const {
    const std::string distinct_rows = SelectDistinctRows(
        SelectStagedRows(), /*last=*/false, staged_.deletes > 0 ? MatchOperation('D') : "TRUE");
    const std::string matches =
        fmt::format("coalesce(sum(least({}, {})), 0)", QualifyName("s", layout_.row_count),
                    QualifyName("s", layout_.found));
    return BuildCountsQuery(index, {matches}, SelectMatchCounts(distinct_rows) + " AS s");
  }

  [[nodiscard]] std::string BuildLeftJoin(const char* row, const std::string& condition) const {
    return fmt::format(" LEFT JOIN {} AS {} ON {}", binding_.table, row, condition);
  }
  [[nodiscard]] std::string JoinDistinctRows(const std::string& fence) const {
    return SelectDistinctRows(SelectStagedRows(fence), /*last=*/true) + " AS s" +
           (cleared_ ? "" : BuildLeftJoin("t", MatchNewKeyInRange()));
  }
  [[nodiscard]] std::string MatchMissingOldRow() const {
    return QualifyName("s", layout_.old_key[0]) + " IS NOT NULL AND NOT " + MatchJoinedRow("o");
  }
  [[nodiscard]] std::string MatchUnappliableRow() const {
    return MatchMissingOldRow() + " AND " + MatchAnyAbsent() + " AND NOT " + MatchSoftDeleted("s");
  }

  const bool cleared_;
};

}  // namespace

std::string BuildPrecheckSql(const StagedOperation& staged, size_t index, bool cleared) {
  return PrecheckBuilder(staged, cleared).BuildPrecheck(index);
}

bool ReadPrecheckResult(const StagedOperation& staged, const std::vector<std::string>& row,
                        WriteStats& stats) {
  const auto number = [&](size_t index) { return ToNumber<int64_t>(row.at(index + 1)).value(); };
  const LoadMode load_mode = staged.layout->binding.mapping.load_mode;
  if (staged.action == Action::kAdd) return number(0) > 0 || number(1) != staged.row_count();
  if (staged.action == Action::kClear) {
    stats.deleted += number(0);
  } else if (staged.action == Action::kMatchRows && staged.keyless()) {
    const int64_t rows = staged.deletes > 0 ? staged.deletes : staged.row_count();
    stats += sql::ComputeLoadModeStats(load_mode, rows, number(0));
  } else if (staged.action == Action::kMatchRows) {
    const int64_t duplicates = staged.row_count() - number(1);
    stats += {.discarded = duplicates, .upserts = duplicates};
    stats += sql::ComputeLoadModeStats(load_mode, number(1), number(0));
  } else if (staged.keyless()) {
    stats += {.written = number(0) - staged.deletes, .discarded = staged.deletes - number(0)};
  } else {
    stats += {
        .written = -number(2), .discarded = number(2), .upserts = number(0), .restored = number(1)};
    return number(3) > 0;
  }
  return false;
}

std::string BuildViolationsSql(const StagedOperation& staged, bool cleared,
                               const std::string& fence) {
  return PrecheckBuilder(staged, cleared).BuildViolations(fence);
}

const char* DescribeViolation(const StagedOperation& staged) {
  return staged.action == Action::kAdd
             ? "two rows would have the same key, which the target does not enforce"
             : "a row is missing from the target, and its update does not contain all column "
               "values";
}

}  // namespace tailrace::warehouse
