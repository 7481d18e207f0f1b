// Which transactions a snapshot sees.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "postgres/sql.h"

namespace sakia::postgres {

class Visibility {
 public:
  Visibility() = default;

  // From pg_current_snapshot()'s "xmin:xmax:running,running".
  explicit Visibility(std::string_view snapshot) : running_(ParseNumbers<uint64_t>(snapshot)) {
    SAKIA_CHECK(running_.size() >= 2);
    next_ = running_[1];
    running_.erase(running_.begin(), running_.begin() + 2);
  }

  // Requires a transaction that committed at some time. The log gives only the low 32 bits of its id, but
  // Postgres keeps every id that still matters within 2^31 of the next.
  bool Sees(uint64_t transaction) const {
    const auto distance = static_cast<int32_t>(transaction - next_);
    return distance < 0 && !std::ranges::binary_search(running_, next_ + distance);
  }

 private:
  std::vector<uint64_t> running_;
  uint64_t next_ = 0;
};

}  // namespace sakia::postgres
