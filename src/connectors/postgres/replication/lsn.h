#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/change/position.h"

namespace tailrace::postgres {

// A log sequence number. As a Position, it follows every transaction whose commit record starts
// before it.
using Lsn = uint64_t;

// Returns 0 for an empty string.
Lsn ParseLsn(std::string_view text);
std::string FormatLsn(Lsn lsn);

Lsn GetLsn(const Position& position);
// Each promotion of a standby starts a new timeline. Returns 1 if the timeline is unknown.
int GetTimeline(const Position& position);
Position MakePosition(Lsn lsn, int timeline = 1);

// SQL for the end of the WAL that can be decoded.
inline constexpr const char* kWalEndSql =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
    "ELSE pg_current_wal_flush_lsn() END";

}  // namespace tailrace::postgres
