#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/options.h"
#include "service/cron_schedule.h"

namespace tailrace::service {

// A named sync, copy or verification.
struct PipelineConfig {
  std::string name;
  app::Request request;
  std::optional<CronSchedule> schedule;

  [[nodiscard]] bool is_sync() const { return request.command == app::Command::kSync; }
  // Whether each run continues until it is stopped.
  [[nodiscard]] bool continuous() const { return is_sync() && !request.sync.once; }
};

// Throws a usage Error if `source` is a pipe, since a restart would lose the data that the failed
// run had read.
void ThrowIfPipe(const std::string& source);

struct PipelinesFile {
  app::ListenOptions listen;
  std::vector<PipelineConfig> pipelines;
};

// Parses `text`, the contents of the file at `path`. Opens no connection. Throws one usage Error
// that lists every validation error with its line.
PipelinesFile ParsePipelinesFile(const std::string& text, const std::string& path);

}  // namespace tailrace::service
