#include "engine/connector_support/common_errors.h"

#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace {

Diagnostic DescribeInvalidCondition(const std::string& cause) {
  return {.message = "the --where condition is invalid: " + cause,
          .hint = "give one condition in the source's SQL, such as --where 'orders=id < 100'"};
}

Diagnostic DescribeSelfCopy() {
  return {
      .message =
          "the table would be copied onto itself, because source and target are the same database",
      .hint = "specify another target, or another schema with --schema"};
}

Diagnostic DescribeNonEmptyTarget(const TableName& target) {
  return {.message = fmt::format("the target table {} already holds rows", target.ToString()),
          .hint =
              "add --mode replace to delete them, --mode merge to update them, or --mode none to "
              "keep them and copy nothing; --help lists the other modes",
          .code = ErrorCode::kNonEmptyTarget};
}

std::string MakeReloadHint(const TableName& table) {
  return fmt::format("run again with --recopy {} to reload the table",
                     QuoteForShell(table.ToString()));
}

Diagnostic DescribeSoftDeleteLoss(const TableName& source, const TableName& target) {
  return {.message = "--recopy keeps soft-deleted rows, so it cannot recreate " + target.ToString(),
          .location = {.table = source.ToString()},
          .hint = "keep the table's earlier key and options; or discard those rows with --mode " +
                  QuoteForShell(source.ToString() + "=replace")};
}

}  // namespace tailrace
