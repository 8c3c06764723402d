#pragma once

#include "engine/sync/sync_runner.h"
#include "feed/input.h"
#include "formats/decoder.h"

// `sync` from a change feed. Unlike a database, a feed has no catalog, and its tables cannot be
// reloaded.
namespace tailrace::feed {

struct Feed {
  InputFactory open;
  formats::Format format = formats::Format::kAuto;
};

// Like tailrace::Sync(). Uses only the target factory of `connect`.
SyncResult Sync(const Feed& feed, const ConnectorFactory& connect, const SyncOptions& options,
                const Context& context, SharedStatus& shared_status);

// Like tailrace::DryRun(), for the tables of the next events.
PipelinePlan DryRun(const Feed& feed, const ConnectorFactory& connect, const SyncOptions& options,
                    const Context& context);

// Throws a usage Error for an option that feeds do not support. Sync() and DryRun() call it.
void CheckOptions(const SyncOptions& options);

}  // namespace tailrace::feed
