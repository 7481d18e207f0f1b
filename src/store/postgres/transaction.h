// Gathers the statements of one write, and sends them in as few round trips as it can.
#pragma once

#include <functional>
#include <vector>

#include "postgres/pool.h"
#include "store/postgres/batch.h"

namespace sakia::postgres {

// A table that takes new records in bulk.
struct InsertTarget {
  std::string_view table;
  const char* from_arrays;  // Inserts one array for each of its columns.
};

// Nothing is stored unless Commit succeeds. The pool must outlive it.
class Transaction {
 public:
  explicit Transaction(Pool& pool) : pool_(pool) {}

  void Add(Statement statement) { statements_.push_back(std::move(statement)); }
  // Does nothing for an empty batch.
  void Add(Statement statement, const Batch& arrays);
  // `encode(item, batch)` adds an item's record. Many go by COPY, after all statements, and are only then
  // encoded, a part at a time, while Postgres works on the last.
  template <typename Item, typename Encode>
  void Insert(const InsertTarget& target, std::vector<Item> items, Encode encode) {
    const size_t count = items.size();
    Insert({target, count,
            [items = std::move(items), encode](size_t i, Batch& batch) { encode(items[i], batch); }});
  }

  // Runs what has been added, and keeps the transaction open. Gives the rows of each statement.
  Result<std::vector<Rows>> Send();
  // Likewise, and commits. kStale if a statement's sakia_require failed.
  Result<std::vector<Rows>> Commit();

 private:
  struct Insertion {
    InsertTarget target;
    size_t count = 0;
    std::function<void(size_t, Batch&)> encode;
  };

  void Insert(Insertion insertion);
  Status Copy(const Insertion& insertion);
  Result<std::vector<Rows>> Run();

  Pool& pool_;
  Pool::Lease connection_;
  bool open_ = false;
  std::vector<Statement> statements_;
  std::vector<Insertion> copies_;
};

// One statement, as a transaction of its own.
Result<Rows> RunAlone(Pool& pool, Statement statement);

Result<Pool::Lease> Connect(Pool& pool);

}  // namespace sakia::postgres
