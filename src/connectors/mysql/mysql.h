#pragma once

#include <memory>

#include "connectors/mysql/url.h"
#include "model/spi/source.h"
#include "model/spi/target.h"
#include "model/state/state_store_options.h"

namespace tailrace::mysql {

// Entry points of the MySQL and MariaDB connector.

std::unique_ptr<Source> OpenSource(const Url& url, const Context& context);

std::unique_ptr<Target> OpenTarget(const Url& url, const StateStoreOptions& options,
                                   const Context& context);

}  // namespace tailrace::mysql
