// Source row -> the buckets and parameter index entries that it belongs in.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "base/status.h"
#include "base/table.h"
#include "base/value.h"
#include "rules/plan.h"

namespace sakia::rules {

// One row of a bucket, or one entry of a parameter index, as the definition's kind says.
struct RowOutput {
  DefinitionIndex definition = 0;
  // The bucket's key or the entry's lookup: a JSON array, spelled alike for values that compare equal.
  std::string_view key;
  // Buckets only: the client's table and row id.
  std::string_view table;
  std::string_view id;
  // Buckets: the row as a JSON object. Indexes: all that the row yields for this lookup, in a form that only
  // the resolver reads. Never empty.
  std::string_view data;
};

// Evaluates the rows of one table. Use it from one thread at a time; it does not allocate per row or column.
class RowEvaluator {
 public:
  // Evaluates `definitions`, which is some of plan.DefinitionsReading(table), for rows with these `columns`.
  // `plan` must outlive the evaluator.
  RowEvaluator(const Plan& plan, std::span<const DefinitionIndex> definitions, const TableName& table,
               std::span<const std::string> columns);
  ~RowEvaluator();

  // Appends the outputs of `row` to `outputs`. No two of them have the same definition, key, table and id: in
  // a bucket the last query wins. Their bytes are in `arena` or in the evaluator, never in `row`. Outputs
  // with the same columns share one `data`.
  //
  // A query that fails for this row yields nothing while the others carry on, and the first such error is
  // returned.
  Status Evaluate(std::span<const Value> row, Arena& arena, std::vector<RowOutput>& outputs);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::rules
