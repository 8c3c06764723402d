#include "feed/file_input.h"

#include <absl/crc/crc32c.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "common/error.h"
#include "common/random_id.h"
#include "feed/byte_stream.h"
#include "formats/json_tree.h"
#include "formats/message_framing.h"

namespace tailrace::feed {
namespace {

constexpr const char* kFileStream = "file";
constexpr size_t kReadChunkBytes = size_t{1} << 20;
constexpr Duration kPollInterval(20);
// A writer may briefly keep appending to a rotated file.
constexpr Duration kRotationTimeout(1000);
// After a failure, a producer that keeps writing to the pipe must not delay the exit.
constexpr Duration kDrainTimeout(1000);
constexpr size_t kMaxDrainedBytes = size_t{512} << 20;
constexpr const char* kKeyedSuffix = ", keyed";

class FileInput final : public MessageInput {
 public:
  FileInput(std::string path, Context context)
      : path_(std::move(path)), context_(std::move(context)) {
    std::error_code unused;  // Opening the file reports any error.
    const bool piped = path_ == "-" || std::filesystem::is_fifo(path_, unused);
    // A file is identified by its contents, so that it may be moved or compressed.
    info_ = {.identity = piped ? "pipe" : "file",
             .display = path_ == "-" ? "standard input" : std::filesystem::absolute(path_).string(),
             .replayable = !piped};
  }

  [[nodiscard]] const InputInfo& info() const override { return info_; }

  void Begin(const InputStartOptions& start) override {
    once_ = start.once;
    const auto stored = start.from.find(kFileStream);
    if (info_.replayable)
      return Reopen(stored != start.from.end() ? stored->second : FormatToken());
    stream_.emplace(path_, once_);
    if (stored != start.from.end()) offset_ = ParseOffset(stored->second);
  }

  PollStatus Next(Message& message) override {
    using enum formats::Frame::Status;
    for (auto end_of_input = formats::EndOfInput::kNone;;) {
      const formats::Frame frame = formats::ReadNextFrame(rest(), end_of_input, keyed_);
      if (frame.status != kEmpty && frame.status != kIncomplete) {
        EmitMessage(frame, message);
        return PollStatus::kMessage;
      }
      if (rest().size() - frame.begin > formats::kMaxMessageBytes) {
        ThrowIfAnyError({{.message = fmt::format("line {}: the message is larger than 256 MiB",
                                                 GetLineNumber(frame)),
                          .hint = "check that the file is a feed of JSON events",
                          .code = ErrorCode::kMalformedEvent}});
      }
      if (end_of_input == formats::EndOfInput::kTemporary) {
        if (info_.replayable) context_.Sleep(kPollInterval);
        if (frame.status == kIncomplete && context_.stop.stop_requested())
          context_.log->Warn(fmt::format("line {} is incomplete", GetLineNumber(frame)));
        return PollStatus::kNothing;
      }
      if (end_of_input == formats::EndOfInput::kFinal) return HandleEndOfInput(frame, message);
      end_of_input = Refill();
    }
  }

  [[nodiscard]] Position position() const override {
    return {{kFileStream, reopen_token_.empty() ? FormatToken() : reopen_token_}};
  }

  void Acknowledge(const Position& durable) override {
    const int64_t needed = offset_ - std::max<int64_t>(GetOffset(durable, kFileStream), 0);
    if (needed < std::ssize(unapplied_)) unapplied_.erase(0, unapplied_.size() - needed);
  }

  std::string SaveUnapplied(const Position& durable) override {
    Acknowledge(durable);
    unapplied_ += rest();
    const Clock::time_point deadline = Clock::now() + kDrainTimeout;
    while (Clock::now() < deadline && unapplied_.size() < kMaxDrainedBytes &&
           stream_->Read(unapplied_, kReadChunkBytes) == ByteStream::ReadStatus::kBytes) {
    }
    if (unapplied_.find_first_not_of(" \t\r\n") == std::string::npos) return {};
    const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                       ("tailrace-unapplied-" + GenerateRandomId() + ".jsonl");
    const FileHandle file(path, O_WRONLY | O_CREAT | O_EXCL);
    std::filesystem::permissions(
        path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    file.Write(unapplied_);
    file.Sync();
    return path.string();
  }

 private:
  [[nodiscard]] std::string_view rest() const {
    return std::string_view(buffer_).substr(consumed_bytes_);
  }

  [[nodiscard]] std::string FormatToken() const {
    if (!info_.replayable) return fmt::format("{} bytes", offset_);
    return fmt::format("{} bytes, line {}, crc {:08x}{}", offset_, line_,
                       static_cast<uint32_t>(checksum_), keyed_ ? kKeyedSuffix : "");
  }

  [[nodiscard]] int64_t GetLineNumber(const formats::Frame& frame) const {
    return line_ + std::ranges::count(rest().substr(0, frame.begin), '\n');
  }

  void Consume(size_t size) {
    const std::string_view bytes = rest().substr(0, size);
    checksum_ = absl::ExtendCrc32c(checksum_, bytes);
    for (size_t at = 0; (at = bytes.find('\n', at)) != std::string_view::npos; ++at) ++line_;
    offset_ += std::ssize(bytes);
    consumed_bytes_ += bytes.size();
    if (!info_.replayable) unapplied_ += bytes;
  }

  void EmitMessage(const formats::Frame& frame, Message& message) {
    message = {.stream = kFileStream,
               .offset = offset_ + static_cast<int64_t>(frame.begin),
               .line = GetLineNumber(frame),
               .key = frame.key,
               .value = frame.value};
    if (frame.status == formats::Frame::Status::kComplete) keyed_ = !frame.key.empty();
    Consume(frame.end);
  }

  // A file's incomplete last event is left for the next run, because the writer may still finish
  // it.
  PollStatus HandleEndOfInput(formats::Frame frame, Message& message) {
    if (frame.status == formats::Frame::Status::kEmpty) return PollStatus::kEnd;
    if (info_.replayable) {
      context_.log->Warn(fmt::format("line {} is not finished, and is left for the next run",
                                     GetLineNumber(frame)));
      return PollStatus::kEnd;
    }
    frame.value = rest().substr(frame.begin);
    frame.end = rest().size();
    EmitMessage(frame, message);
    return PollStatus::kMessage;
  }

  // Doubles the buffered data, because an incomplete message is rescanned after each refill.
  formats::EndOfInput Refill() {
    if (!info_.replayable && context_.stop.stop_requested()) stream_->StopReading();
    if (idle_since_ && (stream_->IsRewritten() ||
                        (Clock::now() - *idle_since_ > kRotationTimeout && stream_->IsRotated())))
      Reopen(FormatToken());
    buffer_.erase(0, std::exchange(consumed_bytes_, 0));
    const size_t old_size = buffer_.size();
    ByteStream::ReadStatus status = ByteStream::ReadStatus::kBytes;
    do {
      status = stream_->Read(buffer_, std::max(kReadChunkBytes, old_size));
    } while (status == ByteStream::ReadStatus::kBytes && old_size > kReadChunkBytes &&
             buffer_.size() < 2 * old_size);
    if (line_ == 1 && (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF")))
      ThrowIfAnyError({{.message = info_.display + " is in UTF-16",
                        .hint = "save it as UTF-8",
                        .code = ErrorCode::kMalformedEvent}});
    if (status == ByteStream::ReadStatus::kNothing) {
      if (!idle_since_) idle_since_ = Clock::now();
      return formats::EndOfInput::kTemporary;
    }
    idle_since_.reset();
    return status == ByteStream::ReadStatus::kBytes ? formats::EndOfInput::kNone
                                                    : formats::EndOfInput::kFinal;
  }

  // Rereads the file up to `token`, because only the checksum proves that the file is unchanged.
  void Reopen(const std::string& token) {
    reopen_token_ = token;
    stream_.emplace(path_, once_);
    keyed_ = token.ends_with(kKeyedSuffix);
    buffer_.clear();
    consumed_bytes_ = 0;
    offset_ = 0;
    line_ = 1;
    checksum_ = {};
    const int64_t end_offset = ParseOffset(token);
    for (SlowWaitTimer timer; offset_ < end_offset; Consume(end_offset - offset_)) {
      context_.ThrowIfStopped();
      if (timer.ShouldLog())
        context_.log->Info("checking the part of the file that has been applied");
      idle_since_.reset();
      if (Refill() != formats::EndOfInput::kNone && rest().empty()) break;
    }
    idle_since_.reset();
    if (FormatToken() == token) return reopen_token_.clear();
    ThrowIfAnyError(
        {{.message = fmt::format(
              "{} was {} since it was last read (up to {})", info_.display,
              offset_ < end_offset ? "shortened or replaced" : "replaced or edited", token),
          .hint = fmt::format("restore the earlier file; or {}", kRereadFeedHint),
          .code = ErrorCode::kSourceMismatch}});
  }

  const std::string path_;
  const Context context_;
  InputInfo info_;
  bool once_ = false;
  std::optional<ByteStream> stream_;
  std::optional<Clock::time_point> idle_since_;
  bool keyed_ = false;
  std::string reopen_token_;  // The position while Reopen() rereads the file.

  std::string buffer_;
  size_t consumed_bytes_ = 0;
  std::string unapplied_;  // Consumed from a pipe, but not yet acknowledged.
  // These three cover all consumed input.
  int64_t offset_ = 0;
  int64_t line_ = 1;
  absl::crc32c_t checksum_{};
};

}  // namespace

bool IsFeedFile(const std::string& text) {
  const std::string lower = Lowercase(text);
  const std::string_view name = absl::StripSuffix(lower, ".gz");
  return text == "-" ||
         (!text.contains("://") && (name.ends_with(".jsonl") || name.ends_with(".ndjson") ||
                                    name.ends_with(".json") || name.ends_with(".txt")));
}

std::unique_ptr<MessageInput> OpenFile(const std::string& path, const Context& context) {
  return std::make_unique<FileInput>(path, context);
}

}  // namespace tailrace::feed
