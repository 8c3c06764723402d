#pragma once

#include <memory>
#include <optional>
#include <span>

#include "connectors/lake/client.h"
#include "model/spi/source.h"

namespace tailrace::lake {

// See ChangeLog::Read(). `described` is the metadata from which the tables were last described.
std::unique_ptr<ChangeLogReader> ReadCommits(std::unique_ptr<LakeClient> client,
                                             const LakeMetadata& described,
                                             std::span<const TableState> tables,
                                             const Position& from,
                                             const std::optional<Position>& until,
                                             const Context& context);

}  // namespace tailrace::lake
