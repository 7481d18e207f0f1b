#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace sakia {

Status ForEachInParallel(size_t count, size_t threads, const std::function<Status(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    Status status;
    for (size_t number = 0; status.ok() && (number = next++) < count;) status = work(number);
    next = count;
    return status;
  };
  std::vector<std::future<Status>> others;
  while (others.size() + 1 < std::min(count, threads))
    others.push_back(std::async(std::launch::async, take_turns));
  SAKIA_TRY(take_turns());
  for (std::future<Status>& other : others) SAKIA_TRY(other.get());
  return {};
}

}  // namespace sakia
