#include "feed/feed_sync.h"

#include <fmt/format.h>

#include <atomic>

#include "engine/streaming/streamer.h"
#include "feed/applier.h"
#include "feed/event_batch_reader.h"
#include "feed/exclusions.h"
#include "feed/redelivery.h"
#include "model/schema/table_pattern.h"

namespace tailrace::feed {
namespace {

// Streams a change feed.
class FeedStreamer final : private Streamer<EventBatch> {
 public:
  // `context` is the input's.
  FeedStreamer(MessageInput& input, EventBatchReader& reader, FeedStateCoordinator& coordinator,
               FeedApplier& applier, const SyncOptions& options, const Context& context)
      : Streamer(options, coordinator.target().info(), context, options.memory_limit_bytes / 2,
                 coordinator.state().checkpoint.position.value_or(Position())),
        input_(input),
        reader_(reader),
        coordinator_(coordinator),
        applier_(applier),
        once_(options.once) {}

  void Run() { RunThreads(); }

 private:
  void Apply(const EventBatch* event_batch) override {
    try {
      event_batch != nullptr ? applier_.Apply(*event_batch) : applier_.HandleIdle();
    } catch (...) {
      failed_ = true;
      throw;
    }
    const std::optional<Position>& position = coordinator_.state().checkpoint.position;
    if (event_batch != nullptr && position) PublishCommitted(*position);
  }

  void RunReader() override {
    bool has_ended = false;
    try {
      has_ended = ReadBatches();
    } catch (const Error& error) {
      // A replaced file cannot supply these events again.
      if (error.kind() == ErrorKind::kFatal && !once_ && !reader_.event_batch().empty()) Flush();
      throw;
    }
    // A pipe cannot be read again, so everything read from it is applied before stopping.
    if (!has_ended && !input_.info().replayable) {
      while (reader_.ReadSome(SIZE_MAX)) {
      }
      Flush();
    }
    while (!WaitForApplier(kPollInterval) && ShouldContinue()) {
    }
    AcknowledgeCommitted();
    if (!reader_.ended()) throw MakeInterruptedError();
  }

  bool ShouldContinue() override { return !context().stop.stop_requested(); }

  PendingBatch GetPendingBatch() override {
    return {.bytes = reader_.event_batch().bytes(),
            .is_empty = reader_.event_batch().empty(),
            .at_commit = reader_.at_commit()};
  }

  Position GetReadPosition() override { return input_.position(); }

  bool ReadMore(bool /*is_flush_due*/) override {
    if (!reader_.ReadSome(max_batch_bytes()) && reader_.event_batch().empty() && WaitForApplier())
      applier_.MarkCaughtUp();
    return reader_.ended();
  }

  EventBatch TakeBatch() override { return reader_.TakeBatch(); }

  void Acknowledge(const std::optional<Position>& committed) override {
    if (committed) input_.Acknowledge(*committed);
  }

  void KeepAlive() override {
    if (failed_ || input_.info().replayable) context().ThrowIfStopped();
  }

  MessageInput& input_;
  EventBatchReader& reader_;
  FeedStateCoordinator& coordinator_;
  FeedApplier& applier_;
  const bool once_;
  std::atomic<bool> failed_ = false;
};

// An unmatched pattern is only a warning, because the table may appear in the feed later.
void WarnOfUnmatchedPatterns(const SyncOptions& options, std::span<const TableState> tables,
                             Logger& log) {
  for (const TablePattern& pattern :
       options.selection.tables.value_or(std::vector<TablePattern>())) {
    const auto matches = [&](const TableState& table) {
      return Matches(pattern.from, table.schema->name);
    };
    if (std::ranges::none_of(tables, matches))
      log.Warn(fmt::format("--table {} matches no table of the events so far", pattern.from));
  }
}

InputStartOptions MakeStartOptions(FeedStateCoordinator& coordinator, bool once) {
  Position from = coordinator.state().checkpoint.position.value_or(Position());
  return {.from = from,
          .once = once,
          .is_source_renamed = coordinator.renamed(),
          .group = "tailrace-" + coordinator.state().definition.id,
          .get_stored_position = [from] { return from; },
          .as_of = coordinator.state().checkpoint.as_of};
}

// Rewrites the engine's hints that suggest --recopy of one table, which a feed does not support.
Diagnostics ReplaceRecopyHints(Diagnostics diagnostics) {
  constexpr const char* kSkipHint = "skip it with --on-error, --exclude or --exclude-columns";
  for (Diagnostic& diagnostic : diagnostics) {
    const size_t option_offset = diagnostic.hint.find("--recopy");
    if (option_offset == std::string::npos || diagnostic.hint.contains("--recopy '*'")) continue;
    const size_t clause = diagnostic.hint.rfind("; ", option_offset);
    diagnostic.hint.replace(
        clause == std::string::npos ? 0 : clause + 2, std::string::npos,
        clause == std::string::npos ? kSkipHint : "or " + std::string(kSkipHint));
  }
  return diagnostics;
}

class FeedSyncRunner {
 public:
  FeedSyncRunner(const Feed& feed, const ConnectorFactory& connect, const SyncOptions& options,
                 const Context& context, SharedStatus& shared_status)
      : feed_(feed),
        connect_(connect),
        options_(options),
        context_(context),
        shared_status_(shared_status) {}

  SyncResult Run() && {
    try {
      RunWithReconnect(
          context_, [&] { return RunAttempt(); },
          [&](const Error& /*error*/) {
            // The applier has already exhausted its own retries for the target.
            return RetryState{.progress = result_.changes,
                              .has_connected = coordinator_.has_value(),
                              .has_timeout = options_.once,
                              .is_retryable = !coordinator_ || coordinator_->connected()};
          },
          [&](const Error& error) {
            shared_status_.SetRetryError(error);
            return "";
          });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kStopped)
        throw Error(error.kind(), ReplaceRecopyHints(error.diagnostics()));
      result_.interrupted = true;
    }
    if (applier_) applier_->Close();
    return result_;
  }

 private:
  bool RunAttempt() {
    Context input_context = context_;
    input_context.stop = {};
    const std::stop_callback forward(context_.stop.get_token(),
                                     [&] { input_context.stop.request_stop(); });
    const std::unique_ptr<MessageInput> input = feed_.open(input_context);
    if (!coordinator_) {
      Context target_context = context_;
      if (!input->info().replayable) target_context.stop = {};
      coordinator_.emplace(connect_, options_, input->info(), target_context);
      applier_.emplace(*coordinator_, options_, context_, shared_status_, result_);
    }
    applier_->Open(/*registers=*/false);
    if (coordinator_->rewinds()) Rewind(input_context);
    if (!input->info().replayable) OpenPipe();
    const bool shares = coordinator_->shared() && !options_.once;
    // Registering may empty the tables.
    if (shares && coordinator_->unregistered())
      input->CheckStart(MakeStartOptions(*coordinator_, /*once=*/false));
    if (shares) applier_->Open(/*registers=*/true);
    InputStartOptions start = MakeStartOptions(*coordinator_, options_.once);
    start.is_shared = shares;
    if (coordinator_->shared() && !coordinator_->reinitializes()) {
      start.get_stored_position = [&] {
        const std::optional<PipelineState> state = connect_.target(input_context)->state().Read();
        return state ? state->checkpoint.position.value_or(Position()) : Position();
      };
    }
    input->Begin(start);
    shared_status_.ClearRetryError();
    if (!options_.once) context_.log->Info("following " + input->info().display);
    EventBatchReader reader(*input, feed_.format, coordinator_->state(), *context_.log);
    FeedStreamer streamer(*input, reader, *coordinator_, *applier_, options_, input_context);
    input->info().replayable ? streamer.Run() : ReadPipe(streamer, *input);
    const PipelineState& state = coordinator_->state();
    if (!context_.Allows(Risk::kPartialHistory)) CheckSkippedEvents(state);
    WarnOfUnmatchedPatterns(options_, state.tables, *context_.log);
    WarnOfUnmatchedExclusions(state, *context_.log);
    return true;
  }

  // Stores the rewound position only after checking that the input is unchanged and retains its
  // start.
  void Rewind(const Context& input_context) {
    InputStartOptions start = MakeStartOptions(*coordinator_, /*once=*/false);
    feed_.open(input_context)->Begin(start);
    start.from = coordinator_->GetStoredPosition();
    start.get_stored_position = [from = start.from] { return from; };
    feed_.open(input_context)->Begin(start);
    applier_->Open(/*registers=*/true);
    context_.log->Info(
        "reading the feed again from its start, for the tables that are now selected");
  }

  void OpenPipe() {
    if (coordinator_->state().checkpoint.feed_state.contains(kPipeOpenKey) &&
        !context_.Allows(Risk::kPartialHistory)) {
      ThrowIfAnyError({AddAllowHint(
          {.message =
               "the last run failed or was killed while reading a pipe, so the events that it "
               "had read and not applied are missing",
           .hint = "send the whole feed again, and add --recopy '*'; or send the missing events "
                   "first"})});
    }
    applier_->MarkPipeOpen(true);
  }

  void ReadPipe(FeedStreamer& streamer, MessageInput& input) {
    try {
      streamer.Run();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kStopped) {
        applier_->MarkPipeOpen(false);
        throw;
      }
      Diagnostics diagnostics = error.diagnostics();
      diagnostics.push_back(SaveUnapplied(input));
      throw Error(error.kind(), diagnostics);
    }
    applier_->MarkPipeOpen(false);
  }

  Diagnostic SaveUnapplied(MessageInput& input) {
    const std::string allow_option = FormatAllowOption(Risk::kPartialHistory);
    Diagnostic diagnostic{.message = "the pipe's events that were read and not applied are lost",
                          .hint = "have the producer send them again, and give " + allow_option,
                          .code = ErrorCode::kPartialHistory};
    // Excluded data must not be written to any file.
    if (!SelectsEverything(coordinator_->state().definition.selection)) return diagnostic;
    try {
      const std::string path = input.SaveUnapplied(coordinator_->GetStoredPosition());
      if (path.empty()) return diagnostic;
      diagnostic.message = "the pipe's events that were read and not applied are in " + path;
      diagnostic.hint =
          "send that file before the producer's next events, and give " + allow_option;
    } catch (const std::exception& error) {
      diagnostic.message += fmt::format(" ({})", error.what());
    }
    return diagnostic;
  }

  const Feed& feed_;
  const ConnectorFactory& connect_;
  const SyncOptions& options_;
  const Context& context_;
  SharedStatus& shared_status_;
  SyncResult result_;
  std::optional<FeedStateCoordinator> coordinator_;
  std::optional<FeedApplier> applier_;
};

}  // namespace

void CheckOptions(const SyncOptions& options) {
  const auto throw_usage_error = [](std::string message, std::string hint) {
    throw Error(ErrorKind::kUsage, {.message = std::move(message), .hint = std::move(hint)});
  };
  if (!options.recopy.empty() && options.recopy != std::vector<std::string>{"*"})
    throw_usage_error("a single table of a feed cannot be reloaded", kRereadFeedHint);
  for (const auto& [table, mode] : options.mode) {
    if (mode != LoadMode::kReplace && mode != LoadMode::kMerge && mode != LoadMode::kOverwrite &&
        mode != LoadMode::kNone)
      throw_usage_error(
          fmt::format("--mode {} is for a copy, and a feed has none", GetName(mode)),
          "give --mode replace to delete the rows that are there, or --mode merge to keep them");
  }
  if (options.selection.publication || options.fix_source)
    throw_usage_error("--publication and --fix-source are only for PostgreSQL",
                      "remove these options");
}

SyncResult Sync(const Feed& feed, const ConnectorFactory& connect, const SyncOptions& options,
                const Context& context, SharedStatus& shared_status) {
  CheckOptions(options);
  return FeedSyncRunner(feed, connect, options, context, shared_status).Run();
}

PipelinePlan DryRun(const Feed& feed, const ConnectorFactory& connect, const SyncOptions& options,
                    const Context& context) {
  CheckOptions(options);
  const std::unique_ptr<MessageInput> input = feed.open(context);
  FeedStateCoordinator coordinator(connect, options, input->info(), context);
  coordinator.LoadReadOnly();
  const PipelineState& state = coordinator.state();
  input->Begin(MakeStartOptions(coordinator, /*once=*/true));
  EventBatchReader reader(*input, feed.format, state, *context.log);
  for (const size_t max_bytes = options.memory_limit_bytes / 2;
       !reader.ended() && reader.event_batch().bytes() < max_bytes;) {
    context.ThrowIfStopped();
    reader.ReadSome(max_bytes);
  }
  const EventBatch event_batch = reader.TakeBatch();
  FeedSchemaPlan schema_plan = ReconcileFeedSchemas(event_batch, coordinator, options, {});
  PipelinePlan pipeline_plan = std::move(schema_plan.pipeline_plan);
  pipeline_plan.diagnostics = ReplaceRecopyHints(pipeline_plan.diagnostics);
  if (!reader.ended())
    pipeline_plan.notes.push_back("this plan is based on the next " +
                                  FormatCount(std::ssize(event_batch.events), "event"));
  if (!pipeline_plan.diagnostics.empty()) return pipeline_plan;
  try {
    const ConvertedBatch converted =
        ConvertEventBatch(event_batch, pipeline_plan.tables, state, schema_plan.selection, context);
    if (!converted.rejects.empty() && options.on_error != OnError::kSkipRow)
      pipeline_plan.diagnostics.push_back(converted.rejects[0].diagnostic);
  } catch (const Error& error) {
    if (!error.is_table_scoped()) throw;
    pipeline_plan.diagnostics = error.diagnostics();
  }
  return pipeline_plan;
}

}  // namespace tailrace::feed
