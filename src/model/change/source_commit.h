#pragma once

#include <cstring>
#include <string_view>

#include "common/arena.h"
#include "model/change/position.h"

namespace tailrace {

// The commit of the source transaction that a change belongs to. It is a view of an arena's bytes,
// which all changes of the transaction share. Default-constructed: the commit is unknown.
class SourceCommit {
 public:
  SourceCommit() = default;
  // `position` is the commit's position in the source's log, and has no NUL.
  SourceCommit(WallTime time, std::string_view position, Arena& arena) {
    char* packed = arena.Allocate(sizeof(time) + position.size() + 1);
    std::memcpy(packed, &time, sizeof(time));
    *std::ranges::copy(position, packed + sizeof(time)).out = '\0';
    packed_ = packed;
  }

  explicit operator bool() const { return packed_ != nullptr; }

  [[nodiscard]] WallTime time() const {
    WallTime time;
    std::memcpy(&time, packed_, sizeof(time));
    return time;
  }
  [[nodiscard]] std::string_view position() const { return packed_ + sizeof(WallTime); }

 private:
  const char* packed_ = nullptr;
};

}  // namespace tailrace
