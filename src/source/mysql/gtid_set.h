// Sets of transactions, by their global ids.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/position.h"

namespace sakia::mysql {

// Where transactions are numbered: a server's UUID, as 16 bytes, and then any tag.
using Origin = std::string;

class GtidSet {
 public:
  // As @@gtid_executed spells it, or @@gtid_owned. Nothing if it is malformed.
  static std::optional<GtidSet> Parse(std::string_view text);
  std::string Text() const;
  // As a request for the binlog has it.
  std::string Encode() const;

  // Requires: 0 < first <= last < 2^63.
  void Add(const Origin& origin, uint64_t first, uint64_t last);
  uint64_t size() const;
  // How many transactions are in both.
  uint64_t Shared(const GtidSet& other) const;
  bool Contains(const GtidSet& other) const { return Shared(other) == other.size(); }

 private:
  struct Run {
    uint64_t first;
    uint64_t last;
  };

  std::map<Origin, std::vector<Run>> runs_;  // Ascending, with gaps between.
};

// A position begins with the number of transactions before it. That rises along the binlog whichever servers
// they came from, and means the same on a replica that has taken over.

// A bound to compare with. It cannot be resumed from.
Position PositionAt(uint64_t transactions);
Position PositionAfter(const GtidSet& done);
// Of the kBegin of the transaction that follows `transactions` others.
Position PositionWithin(uint64_t transactions, const Origin& origin, uint64_t number);
// Nothing unless it is from PositionAfter.
std::optional<GtidSet> SetOf(const Position& position);

}  // namespace sakia::mysql
