#pragma once

#include <memory>

#include "connectors/postgres/url.h"
#include "model/spi/source.h"
#include "model/spi/target.h"
#include "sql/state/state_store.h"

// What the rest of the program uses of this connector.
namespace tailrace::postgres {

std::unique_ptr<Source> OpenSource(const Url& url, const Context& context);
std::unique_ptr<Target> OpenTarget(const Url& url, const StateStoreOptions& options,
                                   const Context& context);

}  // namespace tailrace::postgres
