#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tailrace {

// Identifies the situation that an error reports. Each code has a section in
// docs/reference/troubleshooting.md.
enum class ErrorCode : uint8_t {
  // The default codes of the ErrorKinds.
  kFailed,
  kUsage,
  kConnectionLost,
  kRowRejected,
  kTableFailed,
  kPipelineLocked,
  kInterrupted,

  kCannotConnect,
  kAuthentication,
  kMissingPrivilege,
  kMissingDriver,
  kMissingModule,
  kUnsupportedVersion,
  kFileAccess,
  kDiskFull,
  kSourceSettings,
  kPublicationMismatch,
  kNoRowIdentifier,
  // From ChangeLog::Check(), it means that the pipeline must be reinitialized: see HasLogGap().
  kLogGap,
  kUnreadableLog,
  kSourceMismatch,
  kNoMatch,
  kExclusionConflict,
  kNonEmptyTarget,
  kTableOwned,
  kSchemaMismatch,
  kUnsupportedType,
  kUnusableStrategy,
  kReloadNeeded,
  kRiskNotAllowed,
  kReplicationLoop,
  kDuplicateKey,
  kPartialHistory,
  kMalformedEvent,
  kUnknownPipeline,
  kUnfinishedWork,
  kCommitInDoubt,
  kCorruptState,
  kCorruptLakeFile,
  kNewerFormat,
  kInvalidPipelinesFile,
};

// Indexed by ErrorCode. Users' programs match these names, so they must not change.
// clang-format off
inline constexpr std::array kErrorCodeNames{
    "failed", "usage", "connection-lost", "row-rejected", "table-failed", "pipeline-locked",
    "interrupted", "cannot-connect", "authentication", "missing-privilege", "missing-driver",
    "missing-module", "unsupported-version", "file-access", "disk-full", "source-settings",
    "publication-mismatch", "no-row-identifier", "log-gap", "unreadable-log", "source-mismatch",
    "no-match", "exclusion-conflict", "non-empty-target", "table-owned", "schema-mismatch",
    "unsupported-type", "unusable-strategy", "reload-needed", "risk-not-allowed",
    "replication-loop", "duplicate-key", "partial-history", "malformed-event", "unknown-pipeline",
    "unfinished-work", "commit-in-doubt", "corrupt-state", "corrupt-lake-file", "newer-format",
    "invalid-pipelines-file"};
// clang-format on
static_assert(kErrorCodeNames.size() == static_cast<size_t>(ErrorCode::kInvalidPipelinesFile) + 1);

inline const char* GetName(ErrorCode code) { return kErrorCodeNames.at(static_cast<size_t>(code)); }

}  // namespace tailrace
