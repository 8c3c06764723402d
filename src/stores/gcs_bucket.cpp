#include <google/cloud/storage/client.h>

#include "common/environment_variables.h"
#include "common/strings.h"
#include "stores/bucket.h"

namespace tailrace::stores {
namespace {

namespace gc = google::cloud;
namespace gcs = google::cloud::storage;

ObjectStoreError MakeGcsError(const gc::Status& status) {
  using enum ErrorCause;
  std::string_view text = status.message();
  // Strips the SDK's text about its own retries, which are disabled.
  constexpr std::string_view kRetryPreamble = "with a last message of ";
  if (const size_t at = text.find(kRetryPreamble); at != std::string_view::npos)
    text.remove_prefix(at + kRetryPreamble.size());
  const auto message_contains = [&](const char* phrase) { return text.contains(phrase); };
  if (message_contains("OAuth2 access token")) return {kNoCredentials, text};

  const auto& details = status.error_info().metadata();
  const auto field = details.find("http_status_code");
  const std::string http = field == details.end() ? "" : field->second;
  const std::string message = (http.empty() ? "" : "HTTP " + http + ": ") + std::string(text);
  // 410 means that the server has expired a resumable upload.
  if (http == "410" || message_contains("doesn't match calculated")) return {kTransient, message};
  switch (status.code()) {
    case gc::StatusCode::kNotFound:
      return {message_contains("No such object") ? kNoObject : kNoBucket, message};
    case gc::StatusCode::kFailedPrecondition:
      return {kPreconditionFailed, message};
    case gc::StatusCode::kUnauthenticated:
    case gc::StatusCode::kPermissionDenied:
      return {kDenied, message};
    case gc::StatusCode::kInvalidArgument:
      // The SDK also uses this code for a response that it cannot parse, such as a truncated one.
      return {message_contains("HTTP") || !http.empty() ? kOther : kTransient, message};
    default:
      return {kTransient, message};
  }
}

class GcsBucket final : public Bucket {
 public:
  GcsBucket(const BucketConfig& config, gc::Options options)
      : name_(config.bucket), root_(config.prefix), client_(std::move(options)) {}

  // The SDK verifies the download's CRC32C.
  ObjectMetadata Read(const std::string& key, const FileHandle& file) override {
    gcs::ObjectReadStream stream = client_.ReadObject(name_, key);
    std::string bytes(size_t{256} << 10, '\0');
    while (stream.good()) {
      stream.read(bytes.data(), std::ssize(bytes));
      file.Write({bytes.data(), static_cast<size_t>(stream.gcount())});
    }
    CheckObject(stream.status());
    if (stream.bad())
      throw ObjectStoreError(ErrorCause::kTransient, "the download was interrupted");
    return {.version = stream.generation() ? std::to_string(*stream.generation()) : ""};
  }

  // A large file takes several requests, and becomes visible only after the last.
  std::string Write(const std::string& key, const FileHandle& file, const std::string& md5,
                    const std::optional<std::string>& version) override {
    if (!IsUtf8(key)) throw ObjectStoreError(ErrorCause::kOther, "the object name is not UTF-8");
    gcs::IfGenerationMatch condition;
    if (version) {
      const auto generation = version->empty() ? 0 : ToNumber<int64_t>(*version);
      if (!generation)
        throw ObjectStoreError(ErrorCause::kPreconditionFailed, "there is no such version");
      condition = gcs::IfGenerationMatch(*generation);
    }
    const auto written =
        client_.UploadFile(file.proc_path(), name_, key, condition, gcs::MD5HashValue(md5));
    if (!written) throw MakeGcsError(written.status());
    return written->generation() == 0 ? "" : std::to_string(written->generation());
  }

  void Copy(const std::string& from, const std::string& to) override {
    CheckObject(client_.RewriteObjectBlocking(name_, from, name_, to).status());
  }

  void Remove(const std::string& key) override { CheckObject(client_.DeleteObject(name_, key)); }

  // The SDK does not expose page tokens, so `next` is the following page's first key.
  Page List(const std::string& prefix, const std::string& start, int size) override {
    Page page;
    for (const auto& object :
         client_.ListObjects(name_, gcs::Prefix(prefix), gcs::MaxResults(size + 1),
                             start.empty() ? gcs::StartOffset() : gcs::StartOffset(start))) {
      if (!object) throw MakeGcsError(object.status());
      if (object->name() < start) continue;
      if (std::ssize(page.keys) == size) {
        page.next = object->name();
        break;
      }
      page.keys.push_back(object->name());
    }
    return page;
  }

  const char* stale_version() const override { return "1"; }

  const char* access_hint() const override {
    return "set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login, for "
           "an identity with the role Storage Object User on the bucket";
  }

 private:
  // Only the message text distinguishes a missing object from a missing bucket, so a listing
  // confirms which it is.
  void CheckObject(const gc::Status& status) {
    if (status.ok()) return;
    ObjectStoreError error = MakeGcsError(status);
    if (error.cause == ErrorCause::kNoBucket) {
      List(root_, "", 1);
      error.cause = ErrorCause::kNoObject;
    }
    throw ObjectStoreError(error);
  }

  const std::string name_;
  const std::string root_;
  gcs::Client client_;
};

}  // namespace

std::shared_ptr<Bucket> OpenGcs(const BucketConfig& config) {
  gc::Options options;
  options.set<gcs::RetryPolicyOption>(gcs::LimitedErrorCountRetryPolicy(0).clone())
      .set<gcs::TransferStallTimeoutOption>(config.timeout)
      .set<gcs::DownloadStallTimeoutOption>(config.timeout)
      .set<gcs::MaximumSimpleUploadSizeOption>(size_t{8} << 20);
  if (std::string emulator = GetEnvironmentVariable({"STORAGE_EMULATOR_HOST"}); !emulator.empty()) {
    if (!emulator.contains("://")) emulator.insert(0, "http://");
    options.set<gcs::RestEndpointOption>(io::ValidateEndpoint(emulator, "STORAGE_EMULATOR_HOST"))
        .set<gc::UnifiedCredentialsOption>(gc::MakeInsecureCredentials());
  }
  if (!config.endpoint.empty()) options.set<gcs::RestEndpointOption>(config.endpoint);
  return std::make_shared<GcsBucket>(config, std::move(options));
}

}  // namespace tailrace::stores
