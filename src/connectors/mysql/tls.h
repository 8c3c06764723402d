#pragma once

#include <string>

#include "connectors/mysql/url.h"

struct st_mysql;  // NOLINT(readability-identifier-naming): the library's.

namespace tailrace::mysql {

// Call on the connecting thread, just before connecting. `tls_error` is set if the server's
// certificate is rejected. The arguments must stay alive until the connection is established.
void SetUpTls(st_mysql* handle, const Url& url, std::string& tls_error);

}  // namespace tailrace::mysql
