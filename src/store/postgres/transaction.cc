#include "store/postgres/transaction.h"

#include "store/postgres/schema.h"

namespace sakia::postgres {

void Transaction::Add(Statement statement, const Batch& arrays) {
  if (!arrays.empty()) Add(arrays.AsArrays(std::move(statement)));
}

void Transaction::Insert(const InsertTarget& target, Batch batch) {
  // COPY is cheaper for each record, but cannot join a pipeline.
  constexpr size_t kCopyFrom = 1000;
  if (batch.size() < kCopyFrom) {
    Add({target.from_arrays}, batch);
  } else {
    copies_.emplace_back(target.table, std::move(batch));
  }
}

Result<std::vector<Rows>> Transaction::Run() {
  if (!connection_) {
    SAKIA_ASSIGN(connection_, Connect(pool_));
  }
  Result<std::vector<Rows>> results = connection_->Run(std::exchange(statements_, {}));
  if (results.ok()) return results;
  if (connection_->sqlstate() == kRequirementFailed)
    return Status(Code::kStale, std::string(results.status().message()));
  return results.status().WithContext("cannot write to the Postgres storage");
}

Result<std::vector<Rows>> Transaction::Send() {
  const bool begins = !std::exchange(open_, true);
  if (begins) statements_.insert(statements_.begin(), {"BEGIN"});
  SAKIA_ASSIGN(std::vector<Rows> results, Run());
  if (begins) results.erase(results.begin());
  for (const auto& [table, batch] : std::exchange(copies_, {})) SAKIA_TRY(batch.CopyTo(*connection_, table));
  return results;
}

Result<std::vector<Rows>> Transaction::Commit() {
  if (copies_.empty()) {
    if (open_) Add({"COMMIT"});
    return Run();
  }
  SAKIA_ASSIGN(std::vector<Rows> results, Send());
  Add({"COMMIT"});
  SAKIA_TRY(Run().status());
  return results;
}

Result<Rows> RunAlone(Pool& pool, Statement statement) {
  Transaction transaction(pool);
  transaction.Add(std::move(statement));
  SAKIA_ASSIGN(std::vector<Rows> results, transaction.Commit());
  return std::move(results.front());
}

Result<Pool::Lease> Connect(Pool& pool) { return pool.Take({}); }

}  // namespace sakia::postgres
