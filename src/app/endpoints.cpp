#include "app/endpoints.h"

#include <fmt/format.h>

#include "app/connector_registry.h"
#include "app/endpoint_hints.h"
#include "app/redaction.h"
#include "feed/file_input.h"

namespace tailrace::app {
namespace {

// Provides only the identity of a feed, which is all that `drop` needs.
class FeedSourceAdapter final : public Source {
 public:
  explicit FeedSourceAdapter(const feed::InputInfo& input)
      : info_{.identity = input.identity, .display_name = input.display} {}

  [[nodiscard]] const SourceInfo& info() const override { return info_; }
  std::vector<SourceTable> List() override { return {}; }
  Diagnostics Check(const ScanRequest& /*scan*/) override { return {}; }
  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation /*isolation*/) override {
    return nullptr;
  }

 private:
  const SourceInfo info_;
};

[[noreturn]] void ThrowUnknownEndpoint(const char* role, const std::string& text,
                                       const std::string& supported_forms) {
  const size_t scheme = text.find("://");
  // Quotes only the prefix of `text` that cannot contain a password.
  const size_t safe_length = scheme != std::string::npos ? scheme + 3 : FindSafePrefixEnd(text);
  ThrowUsageError(
      fmt::format("'{}{}' is not a {} that tailrace supports", text.substr(0, safe_length),
                  safe_length < text.size() ? "..." : "", role),
      "specify " + supported_forms);
}

EndpointFactories MakeEndpoint(const ConnectorDescriptor& connector, const Request& request,
                               bool is_target) {
  const SyncOptions& sync = request.sync;
  const bool is_sync = request.command == Command::kSync;
  return LoadModule(connector).make_endpoint(
      {.text = is_target ? request.target.value_or(kDefaultTarget) : request.source,
       .is_target = is_target,
       .files = request.files,
       .memory_limit_bytes = sync.memory_limit_bytes,
       .cycle_interval = is_target && is_sync && !sync.once ? sync.interval : std::nullopt,
       // --isolation accepts the locks of the requested level, and `verify` may lock a target as a
       // write does.
       .accepts_locks = request.has_isolation || is_target,
       .is_read_only =
           request.dry_run || (request.command == Command::kVerify && !request.verify.repair),
       .may_suspend_tables =
           request.command == Command::kDrop ||
           (is_sync && (sync.on_error != OnError::kStop || !sync.recopy.empty()))});
}

void CheckBrokerTarget(const std::string& title, const Request& request) {
  if (request.command == Command::kCopy) {
    ThrowUsageError(title + " cannot be the source or target of a copy",
                    "use `tailrace sync`, with --once to exit when caught up");
  }
  if (request.command == Command::kVerify) {
    ThrowUsageError(title + " topics contain events, so there are no rows to verify",
                    "sync the topics into a database, and verify that against the source");
  }
  if (request.staging_schema) {
    ThrowUsageError("--staging-schema does not apply to " + title +
                        ", which stores the pipeline state in a topic",
                    "remove the option");
  }
}

void AddSource(const Request& request, ConnectorFactory& connectors) {
  if (const auto feed = ParseFeed(request)) {
    connectors.source = [open = feed->open](const Context& context) {
      return std::make_unique<FeedSourceAdapter>(open(context)->info());
    };
    return;
  }
  const bool needs_log = request.command != Command::kCopy && request.command != Command::kVerify &&
                         !IsCopyRecord(request.sync.name);
  const ConnectorDescriptor* connector = FindConnector(request.source);
  const bool lacks_log = needs_log && (connector == nullptr || !connector->has_change_log);
  if (connector == nullptr || (lacks_log && connector->kind != ConnectorKind::kServer)) {
    ThrowUnknownEndpoint("source", request.source,
                         needs_log ? FormatSyncSourceForms() : FormatAllEndpointForms());
  }
  const EndpointFactories endpoint = MakeEndpoint(*connector, request, /*is_target=*/false);
  if (lacks_log) {
    ThrowUsageError("tailrace cannot stream changes from " + connector->title,
                    "use `tailrace copy`, or sync from a change feed such as Debezium's");
  }
  if (connector->kind == ConnectorKind::kWarehouse) {
    ThrowUsageError("a warehouse can only be the target",
                    "specify the warehouse as TARGET, the second argument");
  }
  connectors.source = endpoint.source;
  if (request.command == Command::kSync && !request.target && endpoint.is_remote) {
    ThrowUsageError(
        "a sync from a remote host must name its TARGET, since an abandoned "
        "pipeline can fill the source's disk",
        fmt::format("add a target, such as {}", kDefaultTarget));
  }
}

void AddTarget(const Request& request, ConnectorFactory& connectors) {
  const bool is_copy = request.command == Command::kCopy;
  if (IsCopyRecord(request.sync.name) && request.command != Command::kRejects &&
      request.command != Command::kDrop) {
    ThrowUsageError(fmt::format("--name cannot start with {}", kCopyRecord), "choose another name");
  }
  const auto& schemas = request.sync.selection.schemas;
  const StateStoreOptions store{
      .pipeline = is_copy ? GetCopyPipelineName(request.sync.name) : request.sync.name,
      .schema = request.staging_schema,
      .fallback_schema = schemas.contains("") ? schemas.at("") : "",
      .needs_state = is_copy ? request.sync.on_error == OnError::kSkipRow
                             : request.command != Command::kVerify};
  const std::string target = request.target.value_or(kDefaultTarget);
  const ConnectorDescriptor* connector = FindConnector(target);
  if (connector == nullptr) ThrowUnknownEndpoint("target", target, FormatAllEndpointForms());
  if (connector->kind == ConnectorKind::kBroker) CheckBrokerTarget(connector->title, request);
  const EndpointFactories endpoint = MakeEndpoint(*connector, request, /*is_target=*/true);
  if (connector->kind != ConnectorKind::kLake && !request.lake_option.empty()) {
    ThrowUsageError(request.lake_option + " applies only to a lake target",
                    "remove the option, or specify a lake: " + FormatLakeForms());
  }
  connectors.target = std::bind_front(endpoint.target, store);
  connectors.target_as_source = endpoint.source;
}

// Connections are opened before a command reads the pipeline's stored --allow. Reading the state
// through a session pooler is safe, so the wrapper reads the state before it rejects the pooler.
template <typename Open>
Open WrapWithStoredPoolerRisk(Open open, const decltype(ConnectorFactory::target)& open_target) {
  if (!open || !open_target) return open;
  return [open = std::move(open), open_target](const Context& context) {
    try {
      return open(context);
    } catch (const SessionPoolerError&) {
      Context peek_context = context;
      peek_context.allowed_risks = std::make_shared<AllowedRisks>();
      peek_context.allowed_risks->Add({kRiskNames.at(static_cast<size_t>(Risk::kSessionPooler))});
      if (const std::optional<PipelineState> state = open_target(peek_context)->state().Read())
        context.allowed_risks->Add(state->definition.allowed_risks);
      if (!context.Allows(Risk::kSessionPooler)) throw;
    }
    return open(context);
  };
}

}  // namespace

std::optional<feed::Feed> ParseFeed(const Request& request) {
  const ConnectorDescriptor* connector = FindConnector(request.source);
  const bool is_broker = connector != nullptr && connector->kind == ConnectorKind::kBroker;
  if (!is_broker && !feed::IsFeedFile(request.source)) {
    if (!request.feed) return std::nullopt;
    ThrowUsageError("--feed applies only to a feed source",
                    "remove the option, or specify " + FormatFeedForms());
  }
  if (request.command != Command::kSync && request.command != Command::kDrop) {
    ThrowUsageError("a feed contains only events: it has no tables to read and no slots",
                    "apply the feed with `tailrace sync`, with --once to exit when caught up");
  }
  return feed::Feed{is_broker
                        ? LoadModule(*connector).make_endpoint({.text = request.source}).feed_input
                        : std::bind_front(feed::OpenFile, request.source),
                    request.feed.value_or(formats::Format::kAuto)};
}

ConnectorFactory MakeConnectorFactory(const Request& request) {
  ConnectorFactory connectors;
  if (HasSource(request.command)) AddSource(request, connectors);
  if (HasTarget(request.command)) AddTarget(request, connectors);
  connectors.source = WrapWithStoredPoolerRisk(connectors.source, connectors.target);
  connectors.target = WrapWithStoredPoolerRisk(connectors.target, connectors.target);
  return connectors;
}

void CheckSource(const Request& request) {
  ConnectorFactory unused;
  AddSource(request, unused);
  if (ParseFeed(request)) feed::CheckOptions(request.sync);
}

void CheckTarget(const Request& request) {
  ConnectorFactory unused;
  AddTarget(request, unused);
}

std::string FormatEndpoint(const std::string& endpoint) {
  if (const ConnectorDescriptor* connector = FindConnector(endpoint)) {
    if (const auto format_url = LoadModule(*connector).format_url) return format_url(endpoint);
  }
  return endpoint.contains("://") ? Redact(endpoint.substr(0, endpoint.find('?'))) : endpoint;
}

bool LocksFile(const std::string& endpoint) {
  const ConnectorDescriptor* connector = FindConnector(endpoint);
  return connector != nullptr && connector->locks_file;
}

bool RetainsWal(const std::string& source) {
  const ConnectorDescriptor* connector = FindConnector(source);
  return connector != nullptr && connector->retains_wal;
}

}  // namespace tailrace::app
