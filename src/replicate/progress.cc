#include "replicate/progress.h"

#include "base/human.h"
#include "base/log.h"

namespace sakia {

void BackfillProgress::Advance(Time now, const TableName& table, uint64_t rows, uint64_t bytes_left) {
  if (bytes_left_ > bytes_left) bytes_done_ += *bytes_left_ - bytes_left;
  bytes_left_ = bytes_left;
  report_.table = table.schema + '.' + table.name;
  report_.rows += rows;
  if (bytes_done_ > 0) {
    const auto done = static_cast<double>(bytes_done_);
    const auto left = static_cast<double>(bytes_left);
    report_.fraction_done = done / (done + left);
    report_.seconds_left = Seconds(now - started_) * left / done;
  }

  if (now - logged_ < std::chrono::seconds(5)) return;
  logged_ = now;
  LogInfo("copying {}: {} rows so far{}", report_.table, report_.rows,
          report_.seconds_left ? fmt::format(", {:.0f}% done, about {} left", 100 * report_.fraction_done,
                                             HumanTime(*report_.seconds_left))
                               : "");
}

void BackfillProgress::LogSummary(Time now) const {
  LogInfo("copied {} rows in {:.1f} s", report_.rows, Seconds(now - started_));
}

}  // namespace sakia
