#pragma once

#include <span>
#include <string>
#include <vector>

#include "connectors/lake/client.h"
#include "model/spi/target.h"

namespace tailrace::lake {

// See Target::Inspect().
std::vector<TargetTableInspection> InspectLakeTables(std::span<const TableMapping> mappings,
                                                     LakeClient& client,
                                                     const std::string& pipeline);

// Returns the pipeline other than `pipeline` that writes `entity`, or an empty string.
std::string FindOtherOwner(const std::string& entity, const LakeMetadata& metadata,
                           const std::string& pipeline);

}  // namespace tailrace::lake
