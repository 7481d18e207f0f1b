#include "replicate/row_placer.h"

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace sakia {

RowPlacer::RowPlacer(const Deployment::Part& part, SourceTablePtr table)
    : config_(*part.config),
      definitions_(part.indexes),
      table_(std::move(table)),
      evaluator_(*config_.plan, part.indexes, table_->name, table_->columns) {}

PlacedRow RowPlacer::Place(const Row& row, Keep keep, Arena& arena) {
  outputs_.clear();
  rules::RowEvaluator& evaluator = row.shape ? EvaluatorOf(*row.shape) : evaluator_;
  if (const Status status = evaluator.Evaluate(row.values, arena, outputs_); !status.ok())
    Report(row, status);

  const std::span<Placement> placements = arena.Array<Placement>(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const rules::RowOutput& output = outputs_[i];
    const bool same_data = i > 0 && output.data.data() == outputs_[i - 1].data.data() &&
                           output.data.size() == outputs_[i - 1].data.size();
    placements[i] = {
        .definition = config_.ids[output.definition],
        .key = SecureDigest(output.key),
        .in_index = config_.plan->definitions()[output.definition].kind == rules::Definition::Kind::kIndex,
        .table = row.shape ? arena.Copy(output.table) : output.table,  // Such an evaluator may not last.
        .id = output.id,
        .content = same_data ? placements[i - 1].content : FastDigest(output.data),
        .key_text = output.key,
        .data = output.data,
    };
  }
  std::ranges::sort(placements, {}, &Placement::Where);
  if (!table_->keyed || table_->whole_rows) keep = Keep::kNothing;
  return {StoredRowKey(row.key, arena), KeepValues(table_->columns, row.values, keep, arena), placements};
}

rules::RowEvaluator& RowPlacer::EvaluatorOf(std::string_view shape) {
  constexpr size_t kMostShapes = 256;
  if (const auto found = by_shape_.find(shape); found != by_shape_.end()) return found->second;
  if (by_shape_.size() == kMostShapes) by_shape_.clear();
  std::vector<std::string> columns;
  for (std::string_view rest = shape; !rest.empty(); rest.remove_prefix(columns.back().size() + 1))
    columns.emplace_back(rest.substr(0, rest.find('\0')));
  return by_shape_.try_emplace(std::string(shape), *config_.plan, definitions_, table_->name, columns)
      .first->second;
}

void RowPlacer::Report(const Row& row, const Status& failure) {
  constexpr uint64_t kAlwaysReported = 10;
  constexpr size_t kMaxKeyShown = 100;
  // A fault in every row of a large table must not flood the log.
  ++failures_;
  if (failures_ > kAlwaysReported && !std::has_single_bit(failures_)) return;
  LogWarning("a query leaves out the row {} of {}.{} ({} so far): {}",
             table_->keyed ? row.key.substr(0, kMaxKeyShown) : "without a key", table_->name.schema,
             table_->name.name, failures_, failure.message());
}

}  // namespace sakia
