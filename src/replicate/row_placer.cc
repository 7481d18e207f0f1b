#include "replicate/row_placer.h"

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace sakia {

RowPlacer::RowPlacer(const Deployment::Part& part, SourceTablePtr table)
    : config_(*part.config),
      table_(std::move(table)),
      evaluator_(*config_.plan, part.indexes, table_->name, table_->columns) {}

PlacedRow RowPlacer::Place(const Row& row, Keep keep, Arena& arena) {
  outputs_.clear();
  if (const Status status = evaluator_.Evaluate(row.values, arena, outputs_); !status.ok())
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
        .table = output.table,
        .id = output.id,
        .content = same_data ? placements[i - 1].content : FastDigest(output.data),
        .key_text = output.key,
        .data = output.data,
    };
  }
  std::ranges::sort(placements, {}, &Placement::Where);
  return {StoredRowKey(row.key, arena),
          KeepValues(table_->columns, row.values, table_->keyed ? keep : Keep::kNothing, arena), placements};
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
