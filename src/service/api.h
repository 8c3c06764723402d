#pragma once

#include <deque>
#include <string>

#include "service/monitor.h"

// The response bodies of the HTTP API. docs/guide/monitoring.md lists the keys and the metrics.
namespace tailrace::service {

std::string FormatOverviewJson(const std::deque<Monitor>& pipelines);
std::string FormatDetailsJson(const Monitor& pipeline, TimeWindow window);
// In Prometheus's text format.
std::string FormatMetrics(const std::deque<Monitor>& pipelines);

}  // namespace tailrace::service
