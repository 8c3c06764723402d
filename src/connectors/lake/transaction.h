#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "connectors/lake/client.h"

namespace tailrace::lake {

// Transactions over an object store. Objects are staged under names that readers ignore, and are
// committed when the lake metadata references them. The next writer recovers from a crash: it moves
// committed files to their final names, and removes objects that can no longer be committed.
class LakeTransaction {
 public:
  // A metadata update. Reapplied after each conflicting commit; throws if it no longer applies.
  using Edit = std::function<void(LakeMetadata&)>;

  LakeTransaction(LakeClient& client, Context context)
      : client_(client), context_(std::move(context)) {}
  ~LakeTransaction() { Abort(); }

  void Begin();
  // Returns the metadata with the open transaction's edits, or reloads it outside a transaction.
  const LakeMetadata& GetMetadata();
  void ApplyEdit(Edit edit);

  // Optimistic concurrency control. Objects are staged for a `resource`, such as a table, that has
  // a revision. The transaction commits only if the revision is unchanged, and increments it. An
  // object whose name has an older revision is therefore garbage unless the metadata references it.
  void GuardRevision(const std::string& resource);
  static void IncrementRevision(LakeMetadata& metadata, const std::string& resource);
  // Returns a new staging name for a `resource` passed to GuardRevision(). Thread-safe.
  std::string MakeStagingName(const std::string& resource);
  FileHandle CreateUploadFile(const std::string& name) {
    return client_.store().CreateUploadFile(name);
  }
  void Upload(const std::string& name, const FileHandle& file);
  // Stages a small object.
  std::string StageObject(const std::string& resource, std::string_view bytes);
  // Requests garbage collection of unreferenced objects after the commit.
  void RequestCleanup() { needs_cleanup_ = true; }

  // Applies `first` before the other edits, and `last` after them.
  void Commit(const Edit& first = nullptr, const Edit& last = nullptr);
  void Abort();

  // See CommitLog::GetTransactionId().
  std::string GetTransactionId();
  std::optional<bool> HasCommitted(const std::string& transaction_id);

  // Moves the last commit's files to their final names and writes their manifests. Idempotent.
  void Publish();

 private:
  [[nodiscard]] std::optional<bool> FindCommitOutcome(const std::string& transaction_id,
                                                      int64_t since_generation) const;
  void RemoveOrphanedObjects();

  LakeClient& client_;
  const Context context_;
  std::optional<LakeMetadata> view_;
  std::shared_ptr<const LakeMetadata> base_;
  std::vector<Edit> edits_;
  std::set<std::string> guarded_;
  std::string transaction_id_;
  std::mutex mutex_;  // Guards staged_.
  std::vector<std::string> staged_;
  int64_t published_commit_ = 0;
  bool needs_cleanup_ = true;
};

// Returns a transient Error for a concurrent write to `resource`, so that the transaction is
// retried.
Error MakeWriteConflictError(const std::string& resource);

// Calls `operation` and rethrows a fatal Error as transient, because any other kind would report
// the successful commit as failed. The next connection reports the cause.
void RunAfterCommit(const std::function<void()>& operation);

}  // namespace tailrace::lake
