#pragma once

#include <functional>

#include "service/monitor.h"

namespace tailrace::service {

// Runs a request once, and publishes its progress in the SharedStatus. May throw.
using RunFunction = std::function<RunResult(const app::Request&, const Context&, SharedStatus&)>;

// Runs each pipeline on its own thread, on its schedule and again after a failure, until all have
// ended or `context` is stopped. Returns the worst status of the pipelines that run only once.
RunStatus RunPipelines(std::deque<Monitor>& pipelines, const RunFunction& run_function,
                       const Context& context);

// Prefixes each message with a pipeline's name.
class PrefixLogger final : public Logger {
 public:
  PrefixLogger(const std::string& name, Logger& log) : prefix_("[" + name + "] "), log_(log) {}

  void Info(std::string_view message) override { log_.Info(prefix_ + std::string(message)); }
  void Warn(std::string_view message) override { log_.Warn(prefix_ + std::string(message)); }

 private:
  const std::string prefix_;
  Logger& log_;
};

}  // namespace tailrace::service
