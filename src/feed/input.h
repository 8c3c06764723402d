#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/context.h"
#include "common/error.h"
#include "common/strings.h"
#include "model/change/position.h"

// The interface to the source of a feed's messages.
namespace tailrace::feed {

// A position token starts with the offset at which reading of its stream resumes.
inline int64_t ParseOffset(std::string_view token) {
  return ToNumber<int64_t>(token.substr(0, token.find_first_not_of("0123456789"))).value_or(0);
}

// Returns -1 if `position` does not contain `stream`.
inline int64_t GetOffset(const Position& position, const std::string& stream) {
  const auto found = position.find(stream);
  return found != position.end() ? ParseOffset(found->second) : -1;
}

inline int64_t GetOffset(const std::optional<Position>& position, const std::string& stream) {
  return position ? GetOffset(*position, stream) : -1;
}

// The string views are valid until the next message is read.
struct Message {
  std::string_view stream;
  int64_t offset = 0;
  int64_t line = 0;  // 0 if the message is not from a file.
  std::string_view key;
  std::string_view value;
  bool in_order = true;  // False if other streams may have messages for the same table.
  std::string_view topic;
  bool after_gap = false;  // Offsets before it were skipped, and may have been compacted.
  WallTime timestamp;      // When the message was written, if known.
};

struct InputInfo {
  std::string identity;  // See SourceInfo.
  std::string display;
  bool partitioned = false;  // Several processes can share the input.
  bool replayable = true;    // What has been read can be read again.
};

struct InputStartOptions {
  Position from;
  bool once = false;               // Stop at the current end of the input.
  bool is_source_renamed = false;  // The source URL or path differs from the stored one.
  std::string group;               // Names the pipeline.
  bool is_shared = false;          // The streams are distributed among the pipeline's processes.
  std::function<Position()> get_stored_position;  // `from`, or other processes' later progress.
  WallTime as_of;                                 // Of the stored checkpoint.
};

// Not thread-safe.
class MessageInput {
 public:
  enum class PollStatus : uint8_t { kMessage, kNothing, kEnd };

  virtual ~MessageInput() = default;

  [[nodiscard]] virtual const InputInfo& info() const = 0;
  // Throws as Begin() would, but starts nothing.
  virtual void CheckStart(const InputStartOptions& /*start*/) {}
  // Throws if the messages after `start.from` are no longer retained.
  virtual void Begin(const InputStartOptions& start) = 0;
  // Blocks only briefly.
  virtual PollStatus Next(Message& message) = 0;
  // The position after the last returned message.
  [[nodiscard]] virtual Position position() const = 0;
  // The messages before `durable` are no longer needed. Restarts do not depend on this call.
  virtual void Acknowledge(const Position& /*durable*/) {}
  // For non-replayable input after a failure: writes the input after `durable`, and whatever is
  // immediately readable, to a new file. Returns its path, or an empty string if there is no such
  // input.
  virtual std::string SaveUnapplied(const Position& /*durable*/) { return {}; }
};

using InputFactory = std::function<std::unique_ptr<MessageInput>(const Context&)>;

// The hint for a feed that cannot be resumed.
inline constexpr const char* kRereadFeedHint =
    "add --recopy '*' to empty the tables and read the feed from its start; with --mode merge too, "
    "the rows are kept";

// Appends the --allow option for `risk` to the diagnostic's hint.
inline Diagnostic AddAllowHint(Diagnostic diagnostic, Risk risk = Risk::kPartialHistory) {
  diagnostic.hint += "; or give " + FormatAllowOption(risk) + " to continue";
  diagnostic.code =
      risk == Risk::kPartialHistory ? ErrorCode::kPartialHistory : ErrorCode::kRiskNotAllowed;
  return diagnostic;
}

}  // namespace tailrace::feed
