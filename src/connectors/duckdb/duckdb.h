#pragma once

#include <filesystem>
#include <memory>

#include "model/spi/source.h"
#include "model/spi/target.h"
#include "sql/state/state_store.h"

// The public interface of the DuckDB connector.
namespace tailrace::duckdb {

std::unique_ptr<Source> OpenSource(const std::filesystem::path& file, const Context& context);

// The file is created by the first commit, and is open only while it is being used.
std::unique_ptr<Target> OpenTarget(const std::filesystem::path& file,
                                   const StateStoreOptions& options, const Context& context);

}  // namespace tailrace::duckdb
