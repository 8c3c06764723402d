#include "feed/byte_stream.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "common/error.h"

namespace tailrace::feed {
namespace {

constexpr size_t kBytesCompared = 4096;
constexpr int kPipeTimeoutMs = 20;

std::string GetErrnoMessage() { return std::generic_category().message(errno); }

}  // namespace

ByteStream::ByteStream(const std::string& path, bool once) : path_(path) {
  if (path != "-") fd_ = file_.emplace(path, O_RDONLY | O_NONBLOCK).get();
  struct stat status{};
  if (fstat(fd_, &status) != 0) ThrowReadError(GetErrnoMessage());
  is_regular_file_ = path != "-" && S_ISREG(status.st_mode);
  inode_ = status.st_ino;
  if (is_regular_file_ && once) end_offset_ = status.st_size;
}

ByteStream::~ByteStream() {
  if (gzip_) inflateEnd(&*gzip_);
}

ByteStream::ReadStatus ByteStream::Read(std::string& out, size_t max_bytes) {
  if (is_format_detected_ && !gzip_) return ReadRaw(out, max_bytes);
  const size_t old_size = out.size();
  if (gzip_) Inflate(out, max_bytes);
  while (out.size() == old_size) {
    const ReadStatus status = ReadRaw(raw_, max_bytes / 4);
    if (status == ReadStatus::kEnd && in_member_)
      ThrowReadError("the gzip data is truncated",
                     "wait until the file is complete, or fetch it again");
    if (status != ReadStatus::kBytes &&
        (is_format_detected_ || raw_.empty() || status == ReadStatus::kNothing))
      return status;
    if (!is_format_detected_ && raw_ == "\x1F" && status == ReadStatus::kBytes) continue;
    if (!std::exchange(is_format_detected_, true) && raw_.starts_with("\x1F\x8B")) {
      if (inflateInit2(&gzip_.emplace(), 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
    }
    gzip_ ? Inflate(out, max_bytes) : void(out += std::exchange(raw_, {}));
  }
  return ReadStatus::kBytes;
}

ByteStream::ReadStatus ByteStream::ReadRaw(std::string& out, size_t max_bytes) {
  if (offset_ == end_offset_) return ReadStatus::kEnd;
  if (stopped_) return ReadStatus::kNothing;
  if (pollfd request{fd_, POLLIN, 0}; !is_regular_file_ && poll(&request, 1, kPipeTimeoutMs) <= 0)
    return ReadStatus::kNothing;
  const size_t old_size = out.size();
  constexpr size_t kPipeBytes = size_t{1} << 16;
  out.resize(old_size +
             std::min<int64_t>(static_cast<int64_t>(is_regular_file_ ? max_bytes : kPipeBytes),
                               end_offset_ - offset_));
  const ssize_t count = read(fd_, out.data() + old_size, out.size() - old_size);
  if (count < 0 && errno != EINTR && errno != EAGAIN) ThrowReadError(GetErrnoMessage());
  out.resize(old_size + std::max<ssize_t>(count, 0));
  if (count == 0 && is_regular_file_ && end_offset_ != INT64_MAX)
    ThrowReadError("the file was shortened while it was read");
  if (count <= 0) return count == 0 && !is_regular_file_ ? ReadStatus::kEnd : ReadStatus::kNothing;
  offset_ += count;
  last_bytes_.append(out, out.size() - std::min<size_t>(count, kBytesCompared));
  last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), kBytesCompared));
  return ReadStatus::kBytes;
}

// A gzip file that has been appended to has several members.
void ByteStream::Inflate(std::string& out, size_t max_bytes) {
  const size_t old_size = out.size();
  out.resize(old_size + max_bytes);
  z_stream& stream = *gzip_;
  stream.next_in = reinterpret_cast<Bytef*>(raw_.data());
  stream.avail_in = static_cast<uInt>(raw_.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data() + old_size);
  stream.avail_out = static_cast<uInt>(max_bytes);
  for (int result = Z_OK; result != Z_BUF_ERROR && (in_member_ || stream.avail_in > 0);) {
    result = inflate(&stream, Z_NO_FLUSH);
    in_member_ = result != Z_STREAM_END;
    if (result == Z_STREAM_END) {
      inflateReset(&stream);
    } else if (result != Z_OK && result != Z_BUF_ERROR) {
      ThrowReadError("the gzip data is damaged", "fetch it again");
    }
  }
  raw_.erase(0, raw_.size() - stream.avail_in);
  out.resize(out.size() - stream.avail_out);
}

bool ByteStream::IsRotated() const {
  struct stat status{};
  return is_regular_file_ && stat(path_.c_str(), &status) == 0 && status.st_ino != inode_;
}

bool ByteStream::IsRewritten() const {
  std::string current(last_bytes_.size(), '\0');
  return is_regular_file_ && (pread(fd_, current.data(), current.size(),
                                    offset_ - std::ssize(current)) != std::ssize(current) ||
                              current != last_bytes_);
}

void ByteStream::ThrowReadError(const std::string& reason, const char* hint) const {
  throw Error(ErrorKind::kFatal,
              {.message = fmt::format("cannot read {}: {}", path_ == "-" ? "standard input" : path_,
                                      reason),
               .hint = hint,
               .code = ErrorCode::kFileAccess});
}

}  // namespace tailrace::feed
