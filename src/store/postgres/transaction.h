// Gathers the statements of one write, and sends them in as few round trips as it can.
#pragma once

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
  // Large batches go by COPY, after all statements.
  void Insert(const InsertTarget& target, Batch batch);

  // Runs what has been added, and keeps the transaction open. Gives the rows of each statement.
  Result<std::vector<Rows>> Send();
  // Likewise, and commits. kStale if a statement's sakia_require failed.
  Result<std::vector<Rows>> Commit();

 private:
  Result<std::vector<Rows>> Run();

  Pool& pool_;
  Pool::Lease connection_;
  bool open_ = false;
  std::vector<Statement> statements_;
  std::vector<std::pair<std::string_view, Batch>> copies_;
};

// One statement, as a transaction of its own.
Result<Rows> RunAlone(Pool& pool, Statement statement);

Result<Pool::Lease> Connect(Pool& pool);

}  // namespace sakia::postgres
