#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connectors/kafka/state_store.h"
#include "model/spi/target.h"

namespace tailrace::kafka {

// See Target::Inspect().
std::vector<TargetTableInspection> InspectTopics(std::span<const TableMapping> mappings,
                                                 Client& client,
                                                 const KafkaStateStore& state_store);

// By topic: the ColumnFilter::ToString() for which the topic is clean, or an empty string.
using AuditResults = std::map<std::string, std::string>;

// Finds retained messages that contain a column that is now excluded, and adds the findings to each
// table's plan. Deletes nothing, because only the user knows whether consumers have read them.
void AuditExclusions(std::span<const TableMapping> mappings,
                     std::span<TargetTableInspection> inspections, Client& client,
                     const KafkaStateStore& state_store, AuditResults& results);

// Returns, by topic, the other pipelines that write under the client's prefix.
std::map<std::string, std::string> GetTopicOwners(Client& client,
                                                  const KafkaStateStore& state_store);

// Returns a hint on how to make the source log full row images of `table`.
std::string GetFullRowImageHint(const TableSchema& table);

// Returns true if consumers may have read events from `topic`. Ignores aborted transactions.
bool HasHadEvents(Client& client, const std::string& topic, const TopicInfo& info,
                  const std::optional<TopicRecord>& record);

}  // namespace tailrace::kafka
