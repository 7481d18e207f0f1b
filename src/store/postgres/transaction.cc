#include "store/postgres/transaction.h"

#include "store/postgres/schema.h"

namespace sakia::postgres {

void Transaction::Add(Statement statement, const Batch& arrays) {
  if (!arrays.empty()) Add(arrays.AsArrays(std::move(statement)));
}

void Transaction::Insert(Insertion insertion) {
  // COPY is cheaper for each record, but cannot join a pipeline.
  constexpr size_t kCopyFrom = 1000;
  if (insertion.count >= kCopyFrom) {
    copies_.push_back(std::move(insertion));
    return;
  }
  Batch batch;
  for (size_t i = 0; i < insertion.count; ++i) insertion.encode(i, batch);
  Add({insertion.target.from_arrays}, batch);
}

Status Transaction::Copy(const Insertion& insertion) {
  using namespace std::string_view_literals;
  constexpr size_t kPartBytes = size_t{128} << 10;
  std::string_view header = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"sv;
  std::string_view trailer = "\377\377"sv;
  Batch part;
  size_t done = 0;
  return connection_->CopyIn(fmt::format("COPY {} FROM STDIN (FORMAT binary)", insertion.target.table), [&] {
    if (!header.empty()) return std::exchange(header, {});
    for (part.Clear(); done < insertion.count && part.bytes().size() < kPartBytes;)
      insertion.encode(done++, part);
    return part.empty() ? std::exchange(trailer, {}) : part.bytes();
  });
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
  for (const Insertion& insertion : std::exchange(copies_, {})) SAKIA_TRY(Copy(insertion));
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
