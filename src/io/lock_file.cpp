#include "io/lock_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <system_error>

#include "common/bytes.h"
#include "common/error.h"

namespace tailrace::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLastLine = "end";
constexpr std::string_view kSuffix = ".lock";

std::string GetLockFilePrefix(const fs::path& database) {
  return fmt::format("_tailrace-{}-", database.filename().string());
}

fs::path GetLockFilePath(const fs::path& database, const std::string& pipeline) {
  return database.parent_path() /
         fmt::format("{}{:016x}{}", GetLockFilePrefix(database), StableHash(pipeline), kSuffix);
}

bool IsHeld(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool held = flock(descriptor, LOCK_SH | LOCK_NB) != 0;
  close(descriptor);
  return held;
}

// Returns nullopt if the file is empty or partially written.
std::optional<PipelineState> ParseLockFile(const fs::path& path) {
  std::vector<std::string> lines;
  std::ifstream in(path);
  for (std::string line; std::getline(in, line) && line != kLastLine;) lines.push_back(line);
  if (!in || lines.size() < 3) return std::nullopt;
  try {
    PipelineState state{.name = lines[0],
                        .definition = ParseDefinition(lines[1]),
                        .checkpoint = ParseCheckpoint(lines[2])};
    for (size_t i = 3; i < lines.size(); ++i) state.tables.push_back(ParseTableState(lines[i]));
    return state;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::unique_ptr<LockFile> LockFile::TryLock(const fs::path& database, const std::string& pipeline) {
  const fs::path path = GetLockFilePath(database, pipeline);
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    ThrowIfAnyError(
        {{.message = fmt::format("cannot write in {}: {}", database.parent_path().string(),
                                 std::generic_category().message(errno)),
          .hint = "choose a target in a directory that exists and that this user can write to",
          .code = ErrorCode::kFileAccess}});
  }
  // The last holder may have removed the file between the open and the lock.
  struct stat locked{};
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 || fstat(descriptor, &locked) != 0 ||
      locked.st_nlink == 0) {
    close(descriptor);
    return nullptr;
  }
  return std::make_unique<LockFile>(path, descriptor);
}

bool LockFile::IsLocked(const fs::path& database, const std::string& pipeline) {
  return IsHeld(GetLockFilePath(database, pipeline));
}

std::vector<PipelineState> LockFile::ReadPublishedStates(const fs::path& database) {
  std::vector<PipelineState> states;
  for (const fs::path& path : fs::directory_iterator(database.parent_path())) {
    if (!path.filename().string().starts_with(GetLockFilePrefix(database)) ||
        path.extension() != kSuffix || !IsHeld(path)) {
      continue;
    }
    const std::optional<PipelineState> state = ParseLockFile(path);
    if (state && path == GetLockFilePath(database, state->name)) states.push_back(*state);
  }
  return states;
}

LockFile::LockFile(fs::path path, int descriptor)
    : path_(std::move(path)), descriptor_(descriptor) {}

LockFile::~LockFile() {
  unlink(path_.c_str());
  close(descriptor_);
}

void LockFile::PublishState(const PipelineState& state) {
  if (state.tables != published_tables_) {
    published_tables_ = state.tables;
    tables_text_.clear();
    for (const TableState& table : state.tables) tables_text_ += ToJson(table) + "\n";
  }
  const std::string text = fmt::format("{}\n{}\n{}\n{}{}\n", state.name, ToJson(state.definition),
                                       ToJson(state.checkpoint), tables_text_, kLastLine);
  // Leftover bytes of a longer text follow kLastLine. A failed write only makes `status` wait.
  std::ignore = pwrite(descriptor_, text.data(), text.size(), 0);
}

fs::path GetLockFileStem(const std::string& target_id) {
  return fs::temp_directory_path() / fmt::format("{}-{:016x}", getuid(), StableHash(target_id));
}

}  // namespace tailrace::io
