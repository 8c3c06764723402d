#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "common/context.h"
#include "model/spi/source.h"
#include "model/spi/target.h"

namespace tailrace {

// Each call opens a new connection.
struct ConnectorFactory {
  std::function<std::unique_ptr<Source>(const Context&)> source;
  std::function<std::unique_ptr<Target>(const Context&)> target;
  std::function<std::unique_ptr<Source>(const Context&)> target_as_source;

  // Connects to the source and the target. If both fail, the error reports both failures.
  [[nodiscard]] std::pair<std::unique_ptr<Source>, std::unique_ptr<Target>> ConnectBoth(
      const Context& context) const {
    Diagnostics connection_errors;
    const auto try_connect = [&](const auto& open) -> decltype(open(context)) {
      try {
        return open(context);
      } catch (const Error& error) {
        Append(connection_errors, error.diagnostics());
        return nullptr;
      }
    };
    std::pair connections{try_connect(source), try_connect(target)};
    ThrowIfAnyError(connection_errors);
    return connections;
  }
};

}  // namespace tailrace
