#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/error.h"
#include "common/file_paths.h"
#include "stores/location.h"

namespace tailrace::stores {
namespace {

namespace fs = std::filesystem;

void SyncDirectory(const fs::path& directory) {
  FileHandle(directory, O_RDONLY | O_DIRECTORY).Sync();
}

void CreateDirectories(const fs::path& directory) {
  if (std::error_code ignored; fs::is_directory(directory, ignored)) return;
  CreateDirectories(directory.parent_path());
  if (mkdir(directory.c_str(), 0777) != 0 && errno != EEXIST)
    throw MakeFileError("create", directory);
  SyncDirectory(directory.parent_path());
}

std::string ComputeContentVersion(std::string_view bytes) {
  return fmt::format("{}-{:x}", bytes.size(), StableHash(bytes));
}

class LocalObjectStore final : public ObjectStore {
 public:
  explicit LocalObjectStore(fs::path root) : root_(std::move(root)) {}

  std::optional<Object> Get(const std::string& name) override {
    const std::optional<FileHandle> file = Download(name);
    if (!file) return std::nullopt;
    Object object;
    file->Read(0, file->size(), object.bytes);
    object.version = ComputeContentVersion(object.bytes);
    return object;
  }

  std::optional<std::string> CompareAndSwap(const std::string& name, std::string_view bytes,
                                            const std::string& version) override {
    const fs::path path = root_ / name;
    CreateDirectories(path.parent_path());
    const FileHandle directory(path.parent_path(), O_RDONLY | O_DIRECTORY);
    if (flock(directory.get(), LOCK_EX) != 0) throw MakeFileError("lock", path.parent_path());
    if (Get(name).value_or(Object()).version != version) return std::nullopt;
    // Under the lock one temporary name suffices, so crashes do not accumulate files.
    const fs::path temporary_path = path.parent_path() / "_tailrace.draft";
    const FileHandle file(temporary_path, O_WRONLY | O_CREAT | O_TRUNC);
    file.Write(bytes);
    file.Sync();
    if (rename(temporary_path.c_str(), path.c_str()) != 0) throw MakeFileError("write", path);
    directory.Sync();
    return ComputeContentVersion(bytes);
  }

  FileHandle CreateUploadFile(const std::string& name) override {
    CreateDirectories((root_ / name).parent_path());
    return {root_ / name, O_RDWR | O_CREAT | O_TRUNC};
  }

  void Upload(const std::string& name, const FileHandle& file) override {
    file.Sync();
    SyncDirectory((root_ / name).parent_path());
  }

  std::optional<FileHandle> Download(const std::string& name) override {
    return FileHandle::OpenIfExists(root_ / name);
  }

  bool Move(const std::string& from, const std::string& to) override {
    const fs::path path = root_ / to;
    CreateDirectories(path.parent_path());
    const bool moved = rename((root_ / from).c_str(), path.c_str()) == 0;
    if (!moved && errno != ENOENT) throw MakeFileError("write", path);
    SyncDirectory(path.parent_path());
    return moved;
  }

  void Remove(const std::string& name) override {
    if (unlink((root_ / name).c_str()) != 0 && errno != ENOENT)
      throw MakeFileError("remove", root_ / name);
  }

  std::vector<std::string> List(const std::string& name_prefix, size_t max_count) override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(root_ / name_prefix, error), end;
         !error && entry != end && names.size() < max_count; entry.increment(error)) {
      if (std::error_code ignored; entry->is_regular_file(ignored))
        names.push_back(entry->path().lexically_relative(root_).string());
    }
    if (error && error != std::errc::no_such_file_or_directory)
      throw MakeFileError("list", root_ / name_prefix, error.value());
    return names;
  }

 private:
  const fs::path root_;
};

}  // namespace

Location MakeLocalLocation(const std::string& path) {
  const fs::path root = io::ResolvePath(path) / "";
  return {.display = path,
          .instance = "folder/" + root.string(),
          .directory = root,
          .open = [root](const Context&) { return std::make_unique<LocalObjectStore>(root); }};
}

}  // namespace tailrace::stores
