// Recent `data` lines, so that clients with the same bucket and position cost one read and one encoding.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "sync/data_line.h"

namespace sakia {

// A line never goes out of date. Compaction may later tell the same ops in fewer words, but lines from before
// and after it combine, in any order, to the same rows and checksum. Safe to share between threads.
class LineCache {
 public:
  std::optional<DataLine> Find(const DataRequest& request) {
    const std::scoped_lock lock(mutex_);
    for (const Lines* lines : {&newer_, &older_}) {
      if (const auto found = lines->find(request); found != lines->end()) return found->second;
    }
    return std::nullopt;
  }

  void Add(const DataRequest& request, const DataLine& data) {
    Lines evicted;  // Freed after the lock.
    const std::scoped_lock lock(mutex_);
    newer_.emplace(request, data);
    newer_bytes_ += data.line->size() + sizeof(Lines::value_type);
    if (newer_bytes_ < kGenerationBytes) return;
    evicted = std::exchange(older_, std::exchange(newer_, {}));
    newer_bytes_ = 0;
  }

  // Runs `work` once no other thread is doing so for this request.
  auto InTurn(const DataRequest& request, const auto& work) {
    std::unique_lock lock(mutex_);
    turn_ended_.wait(lock, [&] { return std::ranges::count(turns_, request) == 0; });
    turns_.push_back(request);
    lock.unlock();
    auto result = work();
    lock.lock();
    std::erase(turns_, request);
    turn_ended_.notify_all();
    return result;
  }

 private:
  using Lines = boost::unordered_flat_map<DataRequest, DataLine>;

  static constexpr size_t kGenerationBytes = size_t{8} << 20;

  std::mutex mutex_;
  Lines newer_;
  Lines older_;
  size_t newer_bytes_ = 0;
  std::vector<DataRequest> turns_;
  std::condition_variable turn_ended_;
};

}  // namespace sakia
