#pragma once

#include <string>

#include "common/error.h"
#include "model/schema/table_schema.h"

// Diagnostics and hints that several layers report.
namespace tailrace {

// Hint for a row that the target rejects.
inline constexpr const char* kRejectedRowHint =
    "change the target table so that it accepts the row, then run the command again";

inline constexpr const char* kCannotCreateTableHint =
    "create the table yourself, or rename or exclude what the target does not support";

// Hint for a target name that belongs to an object other than a table.
inline constexpr const char* kNameConflictHint = "choose another name with --table FROM=TO";

// Hint for a change log from which streaming cannot resume.
inline constexpr const char* kReinitializeHint =
    "run again with --recopy '*' to reload every table and reinitialize the pipeline";

// For a --where condition that the source rejects with the message `cause`.
Diagnostic DescribeInvalidCondition(const std::string& cause);
Diagnostic DescribeSelfCopy();
Diagnostic DescribeNonEmptyTarget(const TableName& target);

// Returns the hint to reload `table` with --recopy.
std::string MakeReloadHint(const TableName& table);

// For a --recopy that would have to re-create the target table of `source`, losing its soft-deleted
// rows.
Diagnostic DescribeSoftDeleteLoss(const TableName& source, const TableName& target);

}  // namespace tailrace
