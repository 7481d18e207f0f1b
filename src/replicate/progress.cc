#include "replicate/progress.h"

#include <fmt/core.h>

namespace sakia {
namespace {

constexpr Duration kReportEvery = std::chrono::seconds(5);

double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

std::string Roughly(double seconds) {
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  if (seconds < 2 * 3600) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

std::optional<std::string> BackfillProgress::Advance(Time now, const TableName& table, uint64_t rows,
                                                     uint64_t bytes_left) {
  rows_ += rows;
  if (bytes_left_ > bytes_left) bytes_done_ += *bytes_left_ - bytes_left;
  bytes_left_ = bytes_left;
  if (now - reported_ < kReportEvery) return std::nullopt;
  reported_ = now;

  std::string line = fmt::format("copying {}.{}: {} rows so far", table.schema, table.name, rows_);
  if (bytes_done_ == 0) return line;
  const auto done = static_cast<double>(bytes_done_);
  const auto left = static_cast<double>(bytes_left);
  return fmt::format("{}, {:.0f}% done, about {} left", line, 100 * done / (done + left),
                     Roughly(Seconds(now - started_) * left / done));
}

std::string BackfillProgress::Summary(Time now) const {
  return fmt::format("copied {} rows in {:.1f} s", rows_, Seconds(now - started_));
}

}  // namespace sakia
