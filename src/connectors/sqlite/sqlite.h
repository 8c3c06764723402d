#pragma once

#include <filesystem>
#include <memory>

#include "model/spi/source.h"
#include "model/spi/target.h"
#include "sql/state/state_store.h"

// The public interface of the SQLite connector.
namespace tailrace::sqlite {

std::unique_ptr<Source> OpenSource(const std::filesystem::path& file, const Context& context);

// The file is created by the first transaction.
std::unique_ptr<Target> OpenTarget(const std::filesystem::path& file, StateStoreOptions options,
                                   const Context& context);

}  // namespace tailrace::sqlite
