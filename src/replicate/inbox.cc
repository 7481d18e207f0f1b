#include "replicate/inbox.h"

namespace sakia {
namespace {

constexpr size_t kMaxLogBytes = size_t{8} << 20;
// Enough to keep the source busy while a large batch is made into chunks.
constexpr size_t kMaxCopyBytes = size_t{8} << 20;

}  // namespace

bool Inbox::PushLog(LogBatch& batch, Duration timeout, const std::stop_token& stop) {
  {
    std::unique_lock lock(mutex_);
    if (!drained_.wait_for(lock, stop, timeout, [&] { return log_bytes_ < kMaxLogBytes; })) return false;
    log_bytes_ += batch.arena.used() + (batch.events.capacity() * sizeof(LogEvent));
    log_.push_back(std::exchange(batch, {}));
  }
  filled_.notify_one();
  return true;
}

void Inbox::FailLog(Status failure) {
  {
    const std::scoped_lock lock(mutex_);
    log_failure_ = std::move(failure);
  }
  filled_.notify_one();
}

bool Inbox::PushCopy(CopyBatch batch, const std::stop_token& stop) {
  {
    std::unique_lock lock(mutex_);
    if (!drained_.wait(lock, stop, [&] { return copy_bytes_ < kMaxCopyBytes; })) return false;
    copy_bytes_ += batch.bytes;
    copies_.push_back(std::move(batch));
  }
  filled_.notify_one();
  return !stop.stop_requested();
}

void Inbox::Wait(const Position& reached, Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  filled_.wait_for(lock, stop, timeout,
                   [&] { return !log_.empty() || !log_failure_.ok() || HasCopy(reached); });
}

Result<std::deque<LogBatch>> Inbox::TakeLog() {
  const std::scoped_lock lock(mutex_);
  if (log_.empty()) SAKIA_TRY(log_failure_);
  if (std::exchange(log_bytes_, 0) >= kMaxLogBytes) drained_.notify_all();
  return std::exchange(log_, {});
}

std::optional<CopyBatch> Inbox::TakeCopy(const Position& reached) {
  const std::scoped_lock lock(mutex_);
  if (!HasCopy(reached)) return std::nullopt;
  CopyBatch batch = std::move(copies_.front());
  copies_.pop_front();
  copy_bytes_ -= batch.bytes;
  drained_.notify_all();
  return batch;
}

void Inbox::DropCopies() {
  const std::scoped_lock lock(mutex_);
  copies_.clear();
  copy_bytes_ = 0;
}

}  // namespace sakia
