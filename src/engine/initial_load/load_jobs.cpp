#include "engine/initial_load/load_jobs.h"

#include <algorithm>

#include "common/random_id.h"

namespace tailrace {

std::vector<LoadJob> BuildLoadJobs(const PipelinePlan& pipeline_plan) {
  const std::vector<TableState>& tables = pipeline_plan.tables;
  std::vector<LoadJob> jobs;
  for (size_t index = 0; index < tables.size(); ++index) {
    if (!tables[index].needs_load()) continue;
    LoadJob joined;
    std::erase_if(jobs, [&](const LoadJob& job) {
      const bool is_related = std::ranges::any_of(job, [&](size_t other) {
        return pipeline_plan.AreInterdependent(tables[index], tables[other]);
      });
      if (is_related) joined.append_range(job);
      return is_related;
    });
    joined.push_back(index);
    // Parent tables come first. Among tables that share a target, the one that clears it comes
    // first.
    std::ranges::sort(joined, {}, [&](size_t member) {
      return std::tuple(pipeline_plan.GetForeignKeyGroup(tables[member]).rank,
                        !ClearsRows(tables[member].load_mode), member);
    });
    jobs.push_back(std::move(joined));
  }
  std::ranges::stable_sort(jobs, {}, [&](const LoadJob& job) {
    int64_t rows = 0;
    for (const size_t member : job) rows += tables[member].schema->estimated_rows;
    return rows;
  });
  return jobs;
}

void AssignQueues(PipelinePlan& pipeline_plan, const std::function<Position()>& get_position) {
  std::optional<Position> start_position;
  for (const LoadJob& job : BuildLoadJobs(pipeline_plan)) {
    const auto get_queue = [&](size_t member) { return pipeline_plan.tables[member].queue; };
    const std::string first = get_queue(job[0]);
    if (!first.empty() && std::ranges::count(job, first, get_queue) == std::ssize(job)) continue;
    if (!start_position) start_position = get_position();
    const std::string queue = GenerateRandomId();
    for (const size_t member : job) {
      TableState& table = pipeline_plan.tables[member];
      table.queue = queue;
      table.load_progress = {.snapshot_position = *start_position,
                             .in_place = table.load_progress.in_place};
      table.rows_copied = 0;
    }
  }
}

}  // namespace tailrace
