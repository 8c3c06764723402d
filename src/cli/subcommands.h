#pragma once

#include <array>

#include "app/options.h"

namespace tailrace::cli {

struct SubcommandHelp {
  app::Command command;
  const char* summary;
  const char* examples;
};

inline constexpr auto kSubcommands = std::to_array<SubcommandHelp>({
    {app::Command::kSync, "Load every table, then stream its changes",
     "  tailrace sync postgres://localhost/shop\n"
     "  tailrace sync mysql://app@localhost/shop --dry-run\n"
     "  tailrace sync postgres://app@db1/shop postgres://app@db2/copy --exclude 'audit_*'\n"
     "  tailrace sync env:SOURCE_URL env:TARGET_URL --listen 9470\n"
     "  tailrace sync changes.jsonl shop.duckdb --once --key id\n"
     "  tailrace sync 'kafka://broker:9092/shop.*' postgres://app@db2/copy\n"
     "  tailrace sync postgres://app@db1/shop shop.duckdb --once --exclude-columns people=ssn"},
    {app::Command::kCopy, "Copy tables and views once; needs no replication privileges",
     "  tailrace copy postgres://app@db1/shop postgres://app@db2/test --mode replace\n"
     "  tailrace copy reference.sqlite postgres://app@db2/shop --mode merge --dry-run\n"
     "  tailrace copy postgres://app@db1/shop shop.duckdb --table orders --where 'orders=id > "
     "9000'"},
    {app::Command::kVerify, "Compare row by row, and list the keys that differ",
     "  tailrace verify postgres://app@db1/shop postgres://app@db2/copy\n"
     "  tailrace verify postgres://app@db1/shop shop.sqlite --table orders --repair"},
    {app::Command::kStatus, "Show position, lag and the state of each table",
     "  tailrace status\n"
     "  tailrace status postgres://app@db2/copy --json"},
    {app::Command::kRejects, "List the rejected rows, with the reason",
     "  tailrace rejects postgres://app@db2/copy\n"
     "  tailrace rejects shop.duckdb --retry"},
    {app::Command::kSlots, "List tailrace's replication slots and the WAL that each retains",
     "  tailrace slots postgres://app@db1/shop"},
    {app::Command::kDrop, "Remove a pipeline's slot, publication and state; keep the data",
     "  tailrace drop postgres://app@db1/shop shop.duckdb"},
    {app::Command::kRun, "Run the pipelines of a file, with schedules, a dashboard and metrics",
     "  tailrace run pipelines.yaml --dry-run\n"
     "  tailrace run pipelines.yaml --listen 9470\n"
     "  tailrace run pipelines.yaml --listen http://0.0.0.0:9470 --token-file token.txt"},
    {app::Command::kCompletion, "Print a shell completion script",
     "  source <(tailrace completion bash)\n"
     "  source <(tailrace completion zsh)\n"
     "  tailrace completion fish | source"},
});

}  // namespace tailrace::cli
