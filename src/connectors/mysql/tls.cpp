#include "connectors/mysql/tls.h"

#include <mysql.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace tailrace::mysql {
namespace {

// The leading fields of the client library's MARIADB_TLS, whose header includes others that are not
// installed.
struct LibrarySession {
  void* data;
  void* channel;
  SSL* ssl;
};

struct Handshake {
  MYSQL* handle;
  const Url* url;
  std::string* tls_error;
};

thread_local Handshake current;

std::string GetCertificateError(const SSL* session, const std::string& host) {
  X509* certificate = SSL_get0_peer_certificate(session);
  if (certificate == nullptr) return "the server presented no certificate";
  if (const long verify_result = SSL_get_verify_result(session); verify_result != X509_V_OK)
    return std::string("the server's certificate is not trusted: ") +
           X509_verify_cert_error_string(verify_result);
  const bool matches_host =
      host.empty() || X509_check_ip_asc(certificate, host.c_str(), 0) == 1 ||
      X509_check_host(certificate, host.c_str(), host.size(), 0, nullptr) == 1;
  return matches_host ? "" : "the server's certificate does not name " + host;
}

// Replaces the client library's check, which is lenient with any server that appears to be local.
int CheckCertificate(const LibrarySession* session, unsigned /*checks*/) {
  const Url& url = *current.url;
  if (url.tls >= Tls::kVerifyCa) {
    *current.tls_error =
        session->channel != current.handle->net.pvio
            ? "this client library does not expose the server's certificate"
            : GetCertificateError(session->ssl, url.tls == Tls::kVerifyIdentity ? url.host : "");
  }
  current.handle->net.tls_verify_status =
      current.tls_error->empty() ? MARIADB_TLS_VERIFY_OK : MARIADB_TLS_VERIFY_ERROR;
  return current.tls_error->empty() ? 0 : 1;
}

}  // namespace

void SetUpTls(MYSQL* handle, const Url& url, std::string& tls_error) {
  const auto use_tls = static_cast<my_bool>(url.tls != Tls::kDisabled &&
                                            (url.socket.empty() || url.tls != Tls::kPreferred));
  // Only this option makes the library reject a server without TLS before it sends the password.
  const auto require_tls = static_cast<my_bool>(url.tls >= Tls::kRequired);
  mysql_optionsv(handle, MYSQL_OPT_SSL_ENFORCE, &use_tls);
  mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &require_tls);
  if (use_tls == 0) return;
  for (const auto& [option, path] : {std::pair{MYSQL_OPT_SSL_CA, &url.tls_ca},
                                     {MYSQL_OPT_SSL_CERT, &url.tls_certificate},
                                     {MYSQL_OPT_SSL_KEY, &url.tls_key}}) {
    if (!path->empty()) mysql_optionsv(handle, option, path->c_str());
  }
  current = {handle, &url, &tls_error};
  mysql_optionsv(handle, MARIADB_OPT_TLS_VERIFICATION_CALLBACK, CheckCertificate);
}

}  // namespace tailrace::mysql
