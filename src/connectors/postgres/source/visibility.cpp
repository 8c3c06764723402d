#include "connectors/postgres/source/visibility.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

namespace tailrace::postgres {
namespace {

constexpr Duration kVisibilityPollInterval(10);

// With a * in the setting, the commit may be waiting for this pipeline, which would be a deadlock.
constexpr const char* kInvisibleTransactions = R"(
  SELECT FROM pg_catalog.pg_stat_activity WHERE backend_xid = ANY ($1::xid[])
    AND pg_catalog.current_setting('synchronous_standby_names') !~ '[*]'
)";

}  // namespace

void RecentTransactions::WaitUntilVisible(Connection& connection) const {
  const std::string ids = fmt::format(
      "{{{}}}", fmt::join(std::span(ids_).first(std::min(added_count_, ids_.size())), ","));
  for (SlowWaitTimer log_timer;
       !connection.QueryWithParameters({kInvisibleTransactions}, {ids}).at(0).empty();) {
    if (log_timer.ShouldLog())
      connection.context().log->Info("waiting for a synchronous standby to confirm a commit");
    connection.context().Sleep(kVisibilityPollInterval);
  }
}

}  // namespace tailrace::postgres
