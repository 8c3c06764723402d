#include "connectors/lake/transaction.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/bytes.h"
#include "common/random_id.h"
#include "common/strings.h"
#include "connectors/lake/paths.h"

namespace tailrace::lake {
namespace {

constexpr size_t kMaxTransactionIds = 64;
constexpr int kMaxCommitAttempts = 200;
constexpr size_t kMaxCleanupObjects = 100'000;

std::string MakeResourceKey(const std::string& resource) {
  return fmt::format("{:016x}", StableHash(resource));
}

int64_t GetRevision(const LakeMetadata& metadata, const std::string& key) {
  const auto found = metadata.revisions.find(key);
  return found != metadata.revisions.end() ? found->second : 0;
}

}  // namespace

Error MakeWriteConflictError(const std::string& resource) {
  return {ErrorKind::kTransient,
          Diagnostic{.message = "another connection has been writing " + resource}};
}

void RunAfterCommit(const std::function<void()>& operation) try {
  operation();
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kFatal) throw;
  throw Error(ErrorKind::kTransient, error.diagnostics());
}

void LakeTransaction::Begin() {
  Abort();
  base_ = client_.ReloadMetadata();
  view_ = *base_;
  transaction_id_ = GenerateRandomId();
}

const LakeMetadata& LakeTransaction::GetMetadata() {
  return view_ ? *view_ : *client_.ReloadMetadata();
}

void LakeTransaction::ApplyEdit(Edit edit) {
  edit(view_.value());
  edits_.push_back(std::move(edit));
}

void LakeTransaction::GuardRevision(const std::string& resource) {
  if (!guarded_.insert(resource).second) return;
  ApplyEdit([resource, expected_revision =
                           GetRevision(*base_, MakeResourceKey(resource))](LakeMetadata& metadata) {
    if (metadata.revisions[MakeResourceKey(resource)]++ != expected_revision)
      throw MakeWriteConflictError(resource);
  });
}

void LakeTransaction::IncrementRevision(LakeMetadata& metadata, const std::string& resource) {
  ++metadata.revisions[MakeResourceKey(resource)];
}

std::string LakeTransaction::MakeStagingName(const std::string& resource) {
  const std::string key = MakeResourceKey(resource);
  const std::scoped_lock lock(mutex_);
  return staged_.emplace_back(
      fmt::format("{}{}-{}-{}", kWorkDirectory, key, GetRevision(*base_, key), GenerateRandomId()));
}

void LakeTransaction::Upload(const std::string& name, const FileHandle& file) {
  client_.store().Upload(name, file);
  context_.failpoint("after-stage");
}

std::string LakeTransaction::StageObject(const std::string& resource, std::string_view bytes) {
  GuardRevision(resource);
  std::string name = MakeStagingName(resource);
  const FileHandle file = CreateUploadFile(name);
  file.Write(bytes);
  Upload(name, file);
  return name;
}

void LakeTransaction::Commit(const Edit& first, const Edit& last) {
  needs_cleanup_ = needs_cleanup_ || !staged_.empty();
  for (int attempt = 0;; ++attempt) {
    if (attempt == kMaxCommitAttempts)
      throw MakeWriteConflictError(client_.GetDisplayPath(kMetadataPath));
    Publish();
    LakeMetadata next = *client_.metadata();
    const int64_t base_generation = next.generation++;
    if (base_generation == 0) next.id = GenerateRandomId();
    next.pending_files.clear();
    next.transaction_ids.push_back(transaction_id_);
    if (next.transaction_ids.size() > kMaxTransactionIds)
      next.transaction_ids.erase(next.transaction_ids.begin());
    if (first) first(next);
    for (const Edit& edit : edits_) edit(next);
    if (last) last(next);

    // The staged objects must not be removed while the commit outcome is unknown.
    std::vector<std::string> staged = std::exchange(staged_, {});
    if (client_.CompareAndSwapMetadata(std::move(next))) break;
    client_.ReloadMetadata();
    const std::optional<bool> committed = FindCommitOutcome(transaction_id_, base_generation);
    if (!committed) throw MakeWriteConflictError(client_.GetDisplayPath(kMetadataPath));
    if (*committed) break;
    staged_ = std::move(staged);
  }
  Abort();
  RunAfterCommit([&] {
    Publish();
    if (std::exchange(needs_cleanup_, false)) RemoveOrphanedObjects();
  });
}

void LakeTransaction::Abort() {
  view_.reset();
  edits_.clear();
  guarded_.clear();
  try {
    const std::vector<std::string> staged = std::exchange(staged_, {});
    RunInParallel(staged.size(), [&](size_t index) { client_.store().Remove(staged[index]); });
  } catch (const Error&) {
    needs_cleanup_ = true;
  }
}

std::string LakeTransaction::GetTransactionId() {
  return fmt::format("{} {}", transaction_id_, client_.ReloadMetadata()->generation);
}

std::optional<bool> LakeTransaction::HasCommitted(const std::string& transaction_id) {
  // An empty commit makes any request that is still in flight fail.
  Begin();
  Commit();
  const std::vector<std::string> parts = Split(transaction_id, ' ');
  return FindCommitOutcome(parts.at(0), ToNumber<int64_t>(parts.at(1)).value_or(0));
}

std::optional<bool> LakeTransaction::FindCommitOutcome(const std::string& transaction_id,
                                                       int64_t since_generation) const {
  const LakeMetadata& metadata = *client_.metadata();
  if (std::ranges::contains(metadata.transaction_ids, transaction_id)) return true;
  if (metadata.generation - since_generation > std::ssize(metadata.transaction_ids))
    return std::nullopt;
  return false;
}

void LakeTransaction::Publish() {
  const LakeMetadata& metadata = *client_.metadata();
  const std::vector<PendingFile>& files = metadata.pending_files;
  if (files.empty() || published_commit_ == metadata.commit) return;
  stores::ObjectStore& store = client_.store();
  const auto write_manifest = [&](size_t index) {
    const Manifest& manifest = files[index].manifest;
    store.CompareAndSwap(
        MakeManifestPath(manifest.file),
        SerializeManifest(manifest, metadata.tables.at(manifest.entity).file_schema), "");
  };
  // The last manifest is written last, so its existence shows that publishing is complete.
  if (!store.Get(MakeManifestPath(files.back().manifest.file))) {
    context_.failpoint("before-publish");
    RunInParallel(files.size(), [&](size_t index) {
      const std::string& file = files[index].manifest.file;
      if (!store.Move(files[index].staging_name, file) && !store.Download(file)) {
        throw MakeCorruptFileError(client_.GetDisplayPath(files[index].staging_name),
                                   "is missing, and has not become " + file);
      }
      context_.failpoint("after-move");
    });
    RunInParallel(files.size() - 1, write_manifest);
    context_.failpoint("before-manifest");
    write_manifest(files.size() - 1);
    context_.failpoint("after-publish");
  }
  published_commit_ = metadata.commit;
}

void LakeTransaction::RemoveOrphanedObjects() {
  const LakeMetadata& metadata = *client_.metadata();
  const std::set<std::string> used = ListReferencedObjects(metadata);
  std::vector<std::string> names = client_.store().List(kWorkDirectory, kMaxCleanupObjects);
  std::erase_if(names, [&](const std::string& name) {
    const std::vector<std::string> parts = Split(name.substr(name.rfind('/') + 1), '-');
    return parts.size() != 3 || used.contains(name) ||
           ToNumber<int64_t>(parts[1]).value_or(INT64_MAX) >= GetRevision(metadata, parts[0]);
  });
  RunInParallel(names.size(), [&](size_t index) { client_.store().Remove(names[index]); });
}

}  // namespace tailrace::lake
