#include "base/alerts.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

namespace sakia {
namespace {

struct Board {
  std::mutex mutex;
  std::map<const Alerts*, std::map<std::string, Alert>> by_owner;  // Then by message.
};

Board& TheBoard() {
  static Board board;
  return board;
}

}  // namespace

void Alerts::Set(std::vector<Alert> alerts) {
  Board& board = TheBoard();
  const std::scoped_lock lock(board.mutex);
  const std::map<std::string, Alert> earlier = std::move(board.by_owner[this]);
  board.by_owner.erase(this);
  for (Alert& alert : alerts) {
    const auto known = earlier.find(alert.message);
    alert.since = known == earlier.end() ? SystemClock().Now() : known->second.since;
    const bool added = board.by_owner[this].emplace(alert.message, alert).second;
    if (added && known == earlier.end()) Log(alert.level, alert.message);
  }
}

std::vector<Alert> Alerts::All() {
  Board& board = TheBoard();
  const std::scoped_lock lock(board.mutex);
  std::vector<Alert> all;
  for (const auto& [owner, alerts] : board.by_owner) {
    for (const auto& [message, alert] : alerts) all.push_back(alert);
  }
  std::ranges::sort(all, [](const Alert& a, const Alert& b) {
    return std::tie(b.level, a.since, a.message) < std::tie(a.level, b.since, b.message);
  });
  return all;
}

}  // namespace sakia
