#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/CopyObjectRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>

#include <fstream>
#include <mutex>

#include "common/environment_variables.h"
#include "stores/bucket.h"

namespace tailrace::stores {
namespace {

namespace s3 = Aws::S3::Model;

class S3Bucket final : public Bucket {
 public:
  explicit S3Bucket(BucketConfig config) : config_(std::move(config)) { Connect(config_.region); }

  ObjectMetadata Read(const std::string& key, const FileHandle& file) override {
    auto request = MakeRequest<s3::GetObjectRequest>(key);
    request.SetResponseStreamFactory(
        [&] { return Aws::New<std::fstream>("", file.proc_path(), std::ios::in | std::ios::out); });
    const s3::GetObjectResult result = GetResultOrThrow(GetClient()->GetObject(request));
    if (!result.GetBody().flush()) throw MakeFileError("write", "a temporary file");
    const auto md5 = result.GetMetadata().find(kMd5Field);
    return {result.GetETag(), md5 == result.GetMetadata().end() ? "" : md5->second};
  }

  std::string Write(const std::string& key, const FileHandle& file, const std::string& md5,
                    const std::optional<std::string>& version) override {
    auto request = MakeRequest<s3::PutObjectRequest>(key);
    request.SetBody(std::make_shared<std::fstream>(file.proc_path(), std::ios::in));
    request.SetContentType("application/octet-stream");
    request.WithContentMD5(md5).AddMetadata(kMd5Field, md5);
    if (version && version->empty()) request.SetIfNoneMatch("*");
    if (version && !version->empty()) {
      request.SetIfMatch(*version);
      // Some MinIO releases accept any If-Match for a missing object.
      if (!config_.endpoint.empty())
        GetResultOrThrow(GetClient()->HeadObject(MakeRequest<s3::HeadObjectRequest>(key)));
    }
    return GetResultOrThrow(GetClient()->PutObject(request)).GetETag();
  }

  void Copy(const std::string& from, const std::string& to) override {
    auto request = MakeRequest<s3::CopyObjectRequest>(to);
    request.SetCopySource(config_.bucket + "/" + from);
    // A copy may fail after HTTP 200 has been sent.
    if (GetResultOrThrow(GetClient(&S3Bucket::copy_client_)->CopyObject(request))
            .GetCopyObjectResultDetails()
            .GetETag()
            .empty())
      throw ObjectStoreError(ErrorCause::kTransient, "the copy was not confirmed");
  }

  void Remove(const std::string& key) override {
    GetResultOrThrow(GetClient()->DeleteObject(MakeRequest<s3::DeleteObjectRequest>(key)));
  }

  Page List(const std::string& prefix, const std::string& start, int size) override {
    s3::ListObjectsV2Request request;
    request.WithBucket(config_.bucket).WithPrefix(prefix).WithMaxKeys(size);
    if (!start.empty()) request.SetContinuationToken(start);
    const s3::ListObjectsV2Result result = GetResultOrThrow(GetClient()->ListObjectsV2(request));
    Page page{.next = result.GetNextContinuationToken()};
    for (const s3::Object& object : result.GetContents()) page.keys.push_back(object.GetKey());
    return page;
  }

  const char* stale_version() const override { return R"("00000000000000000000000000000000")"; }

  const char* access_hint() const override {
    return "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, to an identity with "
           "s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject on the bucket";
  }

 private:
  using ClientPointer = std::shared_ptr<Aws::S3::S3Client>;

  // The MD5 is stored as metadata, because under some kinds of encryption the ETag is not a
  // checksum.
  static constexpr const char* kMd5Field = "tailrace-md5";

  void Connect(const std::string& region) {
    // Querying EC2's metadata service for the region would delay users outside EC2; the bucket's
    // redirect names its region.
    Aws::S3::S3ClientConfiguration settings({.shouldDisableIMDS = true});
    if (!region.empty()) settings.region = region;
    settings.endpointOverride = config_.endpoint;
    settings.useVirtualAddressing = config_.endpoint.empty();
    settings.allowSystemProxy = true;
    settings.caFile = GetEnvironmentVariable({"AWS_CA_BUNDLE"});
    settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
    settings.connectTimeoutMs = settings.requestTimeoutMs = config_.timeout.count() * 1000;
    // Every S3-compatible store verifies an MD5; not all support the newer checksums.
    settings.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                               Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
    const std::scoped_lock lock(mutex_);
    client_ = std::make_shared<Aws::S3::S3Client>(credentials_, nullptr, settings);
    settings.requestTimeoutMs *= 10;
    copy_client_ = std::make_shared<Aws::S3::S3Client>(credentials_, nullptr, settings);
  }

  ClientPointer GetClient(ClientPointer S3Bucket::* member = &S3Bucket::client_) {
    // Without credentials, the SDK would send unsigned requests.
    if (credentials_->GetAWSCredentials().IsEmpty())
      throw ObjectStoreError(ErrorCause::kNoCredentials, "found no credentials");
    const std::scoped_lock lock(mutex_);
    return this->*member;
  }

  template <typename Kind>
  Kind MakeRequest(const std::string& key) const {
    Kind request;
    request.WithBucket(config_.bucket).WithKey(key);
    return request;
  }

  template <typename Result>
  Result GetResultOrThrow(Aws::Utils::Outcome<Result, Aws::S3::S3Error> outcome) {
    if (!outcome.IsSuccess()) throw ConvertError(outcome.GetError());
    return outcome.GetResultWithOwnership();
  }

  ObjectStoreError ConvertError(const Aws::S3::S3Error& error) {
    using enum ErrorCause;
    if (error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION)
      return {kTransient, error.GetMessage()};
    const auto status = static_cast<int>(error.GetResponseCode());
    const std::string& code = error.GetExceptionName();
    ErrorCause cause = ObjectStoreError::ClassifyHttpStatus(status);
    // A response to HEAD has no error code.
    if (code == "NoSuchKey" || (status == 404 && code.empty())) cause = kNoObject;
    if (code == "NoSuchBucket") cause = kNoBucket;
    if (code == "ExpiredToken" || code == "InvalidToken") cause = kDenied;
    if (status == 200 || status == 409 || code == "RequestTimeout" || code == "IncompleteBody" ||
        code == "BadDigest" || code == "XAmzContentSHA256Mismatch")
      cause = kTransient;
    const Aws::Http::HeaderValueCollection& headers = error.GetResponseHeaders();
    if (const auto region = headers.find("x-amz-bucket-region");
        region != headers.end() && (status == 301 || code == "AuthorizationHeaderMalformed" ||
                                    code == "IllegalLocationConstraintException")) {
      Connect(region->second);
      cause = kTransient;
    }
    return {cause, status, code, error.GetMessage()};
  }

  const BucketConfig config_;
  const std::shared_ptr<Aws::Auth::AWSCredentialsProvider> credentials_ =
      std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>();
  std::mutex mutex_;  // Guards the clients.
  ClientPointer client_;
  // Has a longer timeout, since the server sends almost nothing during a copy.
  ClientPointer copy_client_;
};

}  // namespace

std::shared_ptr<Bucket> OpenS3(const BucketConfig& config) {
  // The SDK is never shut down, which would deinitialize libcurl and OpenSSL for their other users.
  static std::once_flag started;
  std::call_once(started, [] { Aws::InitAPI({}); });

  BucketConfig resolved = config;
  if (resolved.region.empty()) resolved.region = GetEnvironmentVariable({"AWS_REGION"});
  if (resolved.endpoint.empty()) {
    std::string default_endpoint =
        GetEnvironmentVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    if (default_endpoint.empty())
      default_endpoint = Aws::Config::GetCachedConfigValue("endpoint_url");
    if (!default_endpoint.empty())
      resolved.endpoint =
          io::ValidateEndpoint(default_endpoint, "AWS_ENDPOINT_URL, or an equivalent setting,");
  }
  return std::make_shared<S3Bucket>(std::move(resolved));
}

}  // namespace tailrace::stores
