#include <absl/strings/escaping.h>

#include <azure/identity/default_azure_credential.hpp>
#include <azure/storage/blobs/blob_container_client.hpp>
#include <azure/storage/blobs/block_blob_client.hpp>
#include <map>

#include "common/environment_variables.h"
#include "common/strings.h"
#include "stores/bucket.h"

namespace tailrace::stores {
namespace {

namespace blobs = Azure::Storage::Blobs;

// Rethrows the current SDK exception as an ObjectStoreError.
[[noreturn]] void RethrowAzureError() {
  using enum ErrorCause;
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const Azure::Core::Credentials::AuthenticationException& error) {
    throw ObjectStoreError(kNoCredentials, error.what());
  } catch (const Azure::Core::OperationCancelledException&) {
    throw ObjectStoreError(kTransient, "the request timed out");
  } catch (const Azure::Core::Http::TransportException& error) {
    throw ObjectStoreError(kTransient, error.what());
  } catch (const Azure::Core::RequestFailedException& error) {
    const auto status = static_cast<int>(error.StatusCode);
    const std::string& code = error.ErrorCode;
    ErrorCause cause = ObjectStoreError::ClassifyHttpStatus(status);
    if (code == "BlobNotFound" || code == "PathNotFound") cause = kNoObject;
    if (code == "ContainerNotFound") cause = kNoBucket;
    if (code == "BlobAlreadyExists" || code == "PathAlreadyExists") cause = kPreconditionFailed;
    if (code == "Md5Mismatch") cause = kTransient;
    if (status == 412 && code.starts_with("Lease")) cause = kOther;
    throw ObjectStoreError(cause, status, code, error.Message);
  } catch (const std::exception& error) {
    throw ObjectStoreError(kTransient, std::string("the response is malformed: ") + error.what());
  }
}

// Rewinds automatically at the end. When a connection drops, the SDK resends the request without
// rewinding the body, and the server would wait for the body until it times out.
class RewindingBodyStream final : public Azure::Core::IO::BodyStream {
 public:
  explicit RewindingBodyStream(const FileHandle& file) : file_(file.proc_path()) {}

  [[nodiscard]] int64_t Length() const override { return file_.Length(); }
  void Rewind() override { file_.Rewind(); }

 private:
  size_t OnRead(uint8_t* buffer, size_t size, const Azure::Core::Context& context) override {
    const size_t count = file_.Read(buffer, size, context);
    if (count == 0) Rewind();
    return count;
  }

  Azure::Core::IO::FileBodyStream file_;
};

// Copies by download and upload, because Copy Blob exposes an empty blob while in progress.
class AzureBucket final : public Bucket {
 public:
  AzureBucket(blobs::BlobContainerClient container, std::chrono::seconds timeout)
      : container_(std::move(container)), timeout_(timeout) {}

  ObjectMetadata Read(const std::string& key, const FileHandle& file) override try {
    // `client` must outlive the stream, which uses it to resume.
    const blobs::BlobClient client = container_.GetBlobClient(key);
    const auto blob = client.Download({}, MakeDeadline()).Value;
    std::string bytes(size_t{256} << 10, '\0');
    auto* const buffer = reinterpret_cast<uint8_t*>(bytes.data());
    while (const size_t count = blob.BodyStream->Read(buffer, bytes.size(), MakeDeadline()))
      file.Write({bytes.data(), count});
    const std::vector<uint8_t>& md5 = blob.Details.HttpHeaders.ContentHash.Value;
    return {ToVersion(blob.Details.ETag), absl::Base64Escape(std::string(md5.begin(), md5.end()))};
  } catch (...) {
    RethrowAzureError();
  }

  std::string Write(const std::string& key, const FileHandle& file, const std::string& md5,
                    const std::optional<std::string>& version) override try {
    std::string digest;
    absl::Base64Unescape(md5, &digest);
    blobs::UploadBlockBlobOptions options;
    options.TransactionalContentHash = Azure::Storage::ContentHash{
        .Value = {digest.begin(), digest.end()}, .Algorithm = Azure::Storage::HashAlgorithm::Md5};
    if (version && version->empty()) options.AccessConditions.IfNoneMatch = Azure::ETag::Any();
    if (version && !version->empty()) options.AccessConditions.IfMatch = Azure::ETag(*version);
    RewindingBodyStream body(file);
    const blobs::BlockBlobClient blob = container_.GetBlockBlobClient(key);
    return ToVersion(blob.Upload(body, options, MakeDeadline(body.Length())).Value.ETag);
  } catch (...) {
    RethrowAzureError();
  }

  void Remove(const std::string& key) override try {
    container_.GetBlobClient(key).Delete({}, MakeDeadline());
  } catch (...) {
    RethrowAzureError();
  }

  Page List(const std::string& prefix, const std::string& start, int size) override try {
    blobs::ListBlobsOptions options;
    if (!prefix.empty()) options.Prefix = prefix;
    if (!start.empty()) options.ContinuationToken = start;
    options.PageSizeHint = size;
    options.Include = blobs::Models::ListBlobsIncludeFlags::Metadata;
    const blobs::ListBlobsPagedResponse listing = container_.ListBlobs(options, MakeDeadline());
    Page page{.next = listing.NextPageToken.ValueOr("")};
    for (const blobs::Models::BlobItem& blob : listing.Blobs) {
      // A hierarchical namespace lists its directories as blobs with this metadata key.
      const auto directory_flag = blob.Details.Metadata.find("hdi_isfolder");
      if (directory_flag == blob.Details.Metadata.end() ||
          Lowercase(directory_flag->second) != "true")
        page.keys.push_back(blob.Name);
    }
    return page;
  } catch (...) {
    RethrowAzureError();
  }

  const char* stale_version() const override { return R"("0x8D0000000000000")"; }

  const char* access_hint() const override {
    return "set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or authenticate with the role "
           "Storage Blob Data Contributor on the container";
  }

 private:
  static std::string ToVersion(const Azure::ETag& tag) {
    return tag.HasValue() ? tag.ToString() : "";
  }

  // The SDK has no idle timeout. The deadline allows for sending `bytes` at 10 kB/s.
  [[nodiscard]] Azure::Core::Context MakeDeadline(int64_t bytes = 0) const {
    return Azure::Core::Context(std::chrono::system_clock::now() + timeout_ +
                                std::chrono::seconds(bytes / 10'000));
  }

  const blobs::BlobContainerClient container_;
  const std::chrono::seconds timeout_;
};

// Returns the connection string's fields, or the equivalent environment variables, by lowercase
// name.
std::map<std::string, std::string> ReadAzureSettings(const std::string& account) {
  const std::string text = GetEnvironmentVariable({"AZURE_STORAGE_CONNECTION_STRING"});
  if (text.empty()) {
    return {
        {"accountkey", GetEnvironmentVariable({"AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"})},
        {"sharedaccesssignature", GetEnvironmentVariable({"AZURE_STORAGE_SAS_TOKEN"})},
        {"blobendpoint", GetEnvironmentVariable({"AZURE_STORAGE_SERVICE_ENDPOINT"})}};
  }
  std::map<std::string, std::string> fields{{"accountname", account}};
  for (const std::string& part : Split(text, ';')) {
    if (const size_t equals = part.find('='); equals != std::string::npos)
      fields[Lowercase(part.substr(0, equals))] = part.substr(equals + 1);
  }
  if (fields["accountname"] != account ||
      (fields["accountkey"].empty() && fields["sharedaccesssignature"].empty())) {
    throw Error(ErrorKind::kUsage,
                {.message = "AZURE_STORAGE_CONNECTION_STRING has no credentials for " + account,
                 .hint = "unset it, or give it that account's AccountKey or SharedAccessSignature",
                 .code = ErrorCode::kAuthentication});
  }
  return fields;
}

blobs::BlobContainerClient MakeContainerClient(const BucketConfig& config) {
  const std::string account = config.host.substr(0, config.host.find('.'));
  std::map<std::string, std::string> settings = ReadAzureSettings(account);
  std::string endpoint = config.endpoint.empty() ? settings["blobendpoint"] : config.endpoint;
  // Accounts with and without a hierarchical namespace both answer at the Blob endpoint.
  if (endpoint.empty())
    endpoint = "https://" + std::string(config.host).replace(account.size(), 5, ".blob.");
  const std::string url =
      io::ValidateEndpoint(endpoint, "the Azure endpoint") + "/" + config.bucket;

  blobs::BlobClientOptions options;
  options.Retry.MaxRetries = 0;
  if (const std::string& key = settings["accountkey"]; !key.empty()) {
    if (std::string decoded; !absl::Base64Unescape(key, &decoded) || key.size() % 4 != 0) {
      throw Error(ErrorKind::kUsage, {.message = "the Azure storage key is not in base 64",
                                      .hint = "copy it again from the account's access keys"});
    }
    return blobs::BlobContainerClient(
        url, std::make_shared<Azure::Storage::StorageSharedKeyCredential>(account, key), options);
  }
  if (const std::string& token = settings["sharedaccesssignature"]; !token.empty())
    return blobs::BlobContainerClient(url + (token.starts_with('?') ? "" : "?") + token, options);
  return blobs::BlobContainerClient(
      url, std::make_shared<Azure::Identity::DefaultAzureCredential>(), options);
}

}  // namespace

std::shared_ptr<Bucket> OpenAzure(const BucketConfig& config) {
  return std::make_shared<AzureBucket>(MakeContainerClient(config), config.timeout);
}

}  // namespace tailrace::stores
