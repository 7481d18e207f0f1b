// A source in memory that is as awkward as source.h allows, and remembers every state that it has had.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "source/source.h"

namespace sakia {

// It has a keyed table `tasks` and a keyless one `notices`, both of (id, project, text). Each time that it is
// asked for something it first commits a few of the random transactions that have been released: inserts,
// deletes, key changes, updates that leave values out or move a row past a copy's cursor, TRUNCATE, and DDL
// that rewrites rows unlogged.
class FakeSource final : public Source {
 public:
  // "table json". Equal keyless rows count once, as they do for a client.
  using Rows = std::multiset<std::string>;

  FakeSource(uint64_t seed, int transactions);

  // Lets it make this many more. Otherwise it could make them all before a slow job had stored anything.
  void Release(int transactions);

  Rows RowsAt(const Position& position) const;
  // Transactions are numbered from zero.
  const Rows& RowsAfter(size_t transaction) const;
  size_t transactions() const;
  // Whether it has made all its transactions, and `position` is past them.
  bool IsFinal(const Position& position) const;

  std::string default_schema() const override { return "public"; }
  std::string NewLogName(uint64_t stream_number) const override { return std::to_string(stream_number); }
  Result<std::unique_ptr<SourceSession>> Connect(const Selection& selection, std::stop_token stop) override;
  Result<Catalog> Inspect(const Selection& selection) override;
  Result<Position> Head() override;
  Status Mark() override;
  Status DropLog(std::string_view /*name*/) override { return {}; }

 private:
  class Session;
  class Reader;
  class Copy;

  using Fields = std::array<std::string, 3>;
  struct Table {
    std::vector<std::optional<Fields>> heap;
    int version = 0;
  };
  struct Change {
    LogEvent::Kind kind{};
    size_t table = 0;
    int version = 0;
    Fields old;
    Fields row;
    bool text_left_out = false;
  };
  using Tables = std::array<Table, 2>;

  static Row MakeRow(size_t table, const Fields& fields, Arena& arena);
  // These require the lock.
  void Churn();
  void ChangeSomething(std::vector<Change>& changes);
  void Commit(std::vector<Change> changes);
  Position SnapshotPosition();
  Rows CurrentRows() const;

  mutable std::mutex mutex_;
  std::mt19937_64 random_;
  int transactions_left_;
  int released_ = 0;
  Tables tables_;
  // Transaction n begins at position 2n and commits at 2n + 1, leaving states_[n].
  std::vector<std::vector<Change>> log_;
  std::vector<std::shared_ptr<const Rows>> states_;
  Position last_change_;
  std::map<std::string, Position> confirmed_;  // By log.
};

}  // namespace sakia
