#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "model/plan/file_options.h"
#include "model/spi/source.h"
#include "model/spi/target.h"
#include "stores/location.h"

namespace tailrace::lake {

struct TargetOptions {
  std::string pipeline;
  FileOptions files;
  size_t memory_limit_bytes;
};

std::unique_ptr<Target> OpenTarget(const stores::Location& location, const TargetOptions& options,
                                   const Context& context);
std::unique_ptr<Source> OpenSource(const stores::Location& location, size_t memory_limit_bytes,
                                   const Context& context);

}  // namespace tailrace::lake
