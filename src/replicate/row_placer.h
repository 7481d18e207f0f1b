// Source row -> its placements. It needs nothing from the store, so a backfill does it on a thread of its
// own.
#pragma once

#include <map>
#include <vector>

#include "replicate/deployment.h"
#include "replicate/row_state.h"
#include "rules/row_evaluator.h"

namespace sakia {

struct PlacedRow {
  std::string_view key;  // As stored.
  std::string_view kept;
  std::span<Placement> placements;
};

// For one table. One thread at a time.
class RowPlacer {
 public:
  // The deployment of `part` must outlive it.
  RowPlacer(const Deployment::Part& part, SourceTablePtr table);

  // The result lives in `arena` and in this object. A query that fails for the row is logged, and places
  // nothing.
  PlacedRow Place(const Row& row, Keep keep, Arena& arena);

 private:
  rules::RowEvaluator& EvaluatorOf(std::string_view shape);
  void Report(const Row& row, const Status& failure);

  const Deployment::Config& config_;
  const std::vector<rules::DefinitionIndex> definitions_;
  const SourceTablePtr table_;
  rules::RowEvaluator evaluator_;
  std::map<std::string, rules::RowEvaluator, std::less<>> by_shape_;
  std::vector<rules::RowOutput> outputs_;
  uint64_t failures_ = 0;
};

}  // namespace sakia
