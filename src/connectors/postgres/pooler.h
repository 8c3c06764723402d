#pragma once

#include "connectors/postgres/connection.h"
#include "model/spi/connector_module.h"

namespace tailrace::postgres {

// Throws unless `connection`, which leads through a pooler, keeps one server session to itself and
// the user allows that. `probe` is a second connection to the same URL. Neither session is changed.
void CheckPooler(Connection& connection, PGconn* probe, std::string_view side);

}  // namespace tailrace::postgres
