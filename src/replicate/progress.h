// Tells the operator how a long backfill is going.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/table.h"

namespace sakia {

// Covers one run of backfills, over any number of tables.
class BackfillProgress {
 public:
  explicit BackfillProgress(Time now) : started_(now), reported_(now) {}

  // `rows` more have been copied, and about `bytes_left` of all tables remain. Returns a line every few
  // seconds.
  std::optional<std::string> Advance(Time now, const TableName& table, uint64_t rows, uint64_t bytes_left);
  std::string Summary(Time now) const;

 private:
  Time started_;
  Time reported_;
  uint64_t rows_ = 0;
  uint64_t bytes_done_ = 0;
  std::optional<uint64_t> bytes_left_;
};

}  // namespace sakia
