// A place in a source database's change log.
#pragma once

#include <compare>
#include <string>

namespace sakia {

// Opaque outside its source. Positions of one source order as their bytes do; the empty one is before all.
struct Position {
  std::string bytes;

  bool empty() const { return bytes.empty(); }
  friend auto operator<=>(const Position&, const Position&) = default;
};

}  // namespace sakia
