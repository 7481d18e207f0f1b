#include "replicate/backfiller.h"

#include "base/log.h"

namespace sakia {
namespace {

// Then the log gets a turn.
constexpr int kBatchesPerTurn = 8;

}  // namespace

Backfiller::Backfiller(const Context& context, Host& host, Writer& writer, std::vector<TableRecord> stored)
    : context_(context), host_(host), writer_(writer) {
  for (TableRecord& record : stored) {
    const SourceTableId table{record.source_id};
    feeds_.try_emplace(table, context_.deployment, writer_, std::move(record));
  }
}

Feed* Backfiller::Follower(SourceTableId table, uint64_t transaction, const Position& begin) {
  const auto found = feeds_.find(table);
  if (found == feeds_.end() || !found->second.Follows(begin)) return nullptr;
  Feed* feed = &found->second;
  return feed == copying_ && copier_->Counts(transaction, begin) ? nullptr : feed;
}

void Backfiller::Recopy(Feed& feed) {
  if (&feed == copying_) StopCopy();
  feed.Invalidate();
  has_work_ = true;
  catalog_due_ = true;
}

Status Backfiller::CheckCatalog() {
  SAKIA_ASSIGN(const Catalog catalog, context_.session.ReadCatalog());
  Warn(catalog);
  // Before any backfill notes its `since`, so that all it follows is decoded with these.
  context_.log.Describe(catalog.tables);

  std::set<SourceTableId> present;
  for (const SourceTablePtr& table : catalog.tables) {
    present.insert(table->id);
    if (!Knows(table->id)) {
      SAKIA_ASSIGN(const OpId id, writer_.ids().Next());
      feeds_.try_emplace(table->id, context_.deployment, writer_,
                         TableRecord{TableId{Number(id)}, Number(table->id)});
    }
    Feed& feed = feeds_.at(table->id);
    feed.Describe(table);
    if (feed.record().phase != BackfillPhase::kWaiting) continue;
    if (&feed == copying_) StopCopy();
    has_work_ = true;
  }

  catalog_due_ = false;
  std::vector<SourceTableId> gone;
  for (const auto& [table, feed] : feeds_) {
    if (!present.contains(table)) gone.push_back(table);
  }
  for (const SourceTableId table : gone) SAKIA_TRY(Drop(table));
  return {};
}

Status Backfiller::Drop(SourceTableId table) {
  Feed& feed = feeds_.at(table);
  if (&feed == copying_) StopCopy();
  // Stored first: if we die halfway and the table comes back, it must not pass for complete.
  feed.Invalidate();
  SAKIA_TRY(host_.HoldCheckpoints());
  SAKIA_TRY(host_.Flush());
  SAKIA_TRY(feed.RemoveAllRows([&] { return host_.MakeRoom(); }));
  dropped_.push_back(feed.record().id);
  feeds_.erase(table);
  return {};
}

void Backfiller::Warn(const Catalog& catalog) {
  std::set<std::string> warnings(catalog.problems.begin(), catalog.problems.end());
  std::set<TableName> found;
  for (const SourceTablePtr& table : catalog.tables) found.insert(table->name);
  for (const TableName& name : context_.deployment.plan().NamedTables()) {
    if (found.contains(name)) continue;
    warnings.insert(
        fmt::format("the sync config reads {}.{}, but the source does not replicate a table of that name. "
                    "It syncs no rows until it does.",
                    name.schema, name.name));
  }
  for (const std::string& warning : warnings) {
    if (!warnings_.contains(warning)) LogWarning("{}", warning);
  }
  warnings_ = std::move(warnings);
}

Status Backfiller::Advance(const Position& reached) {
  for (int i = 0; i < kBatchesPerTurn && copier_; ++i) {
    std::optional<CopyBatch> batch = context_.inbox.TakeCopy(reached);
    if (!batch) break;
    SAKIA_TRY(Apply(*std::move(batch)));
  }
  return has_work_ && !copier_ && !catalog_due_ ? StartNext() : Status();
}

Status Backfiller::StartNext() {
  // A copy that was cut short goes first, since it has been following the log all along.
  Feed* next = nullptr;
  bytes_waiting_ = 0;
  for (auto& [table, feed] : feeds_) {
    if (feed.record().phase == BackfillPhase::kDone) continue;
    bytes_waiting_ += feed.table()->estimated_bytes;
    if (next == nullptr || feed.record().phase == BackfillPhase::kCopying) next = &feed;
  }
  if (next == nullptr) {
    if (progress_) LogInfo("{}", progress_->Summary(context_.clock.Now()));
    progress_.reset();
    has_work_ = false;
    return {};
  }

  const TableName& name = next->table()->name;
  const bool resumed = next->record().phase == BackfillPhase::kCopying;
  LogInfo("{} {}.{}", resumed ? "resuming the copy of" : "copying", name.schema, name.name);
  if (!progress_) progress_.emplace(context_.clock.Now());
  bytes_waiting_ -= next->table()->estimated_bytes;
  if (!resumed) {
    SAKIA_ASSIGN(Position since, context_.source.Head());
    next->BeginBackfill(std::move(since));
  }

  auto copier = Copier::Start(context_.session, context_.deployment, *next, context_.inbox);
  if (copier.status().code() == Code::kStale) {
    Recopy(*next);
    return {};
  }
  SAKIA_ASSIGN(copier_, std::move(copier));
  copying_ = next;
  return {};
}

Status Backfiller::Apply(CopyBatch batch) {
  SAKIA_TRY(copying_->ApplyCopied(batch.rows));
  if (batch.cursor) copying_->SetCursor(*std::move(batch.cursor));

  const SourceTable& table = *copying_->table();
  const auto left =
      static_cast<uint64_t>(static_cast<double>(table.estimated_bytes) * (1 - batch.fraction_done));
  const auto line =
      progress_->Advance(context_.clock.Now(), table.name, batch.rows.size(), bytes_waiting_ + left);
  if (line) LogInfo("{}", *line);

  return batch.end ? Finish(*batch.end, !batch.position.empty()) : host_.MakeRoom();
}

Status Backfiller::Finish(const Status& outcome, bool had_snapshot) {
  Feed& feed = *copying_;
  StopCopy();
  if (outcome.code() == Code::kStale) {
    Recopy(feed);
    return {};
  }
  SAKIA_TRY(outcome);
  // "Nothing to read" was true at some moment that the log may not have reached.
  if (!had_snapshot) SAKIA_TRY(host_.HoldCheckpoints());
  if (feed.record().needs_sweep) SAKIA_TRY(host_.Flush());
  return feed.FinishBackfill([&] { return host_.MakeRoom(); });
}

void Backfiller::StopCopy() {
  copier_.reset();
  copying_ = nullptr;
}

void Backfiller::AddRecords(Commit& commit) {
  for (auto& [table, feed] : feeds_) {
    if (feed.TakeChanged()) commit.tables.push_back(feed.record());
  }
  commit.dropped_tables = std::exchange(dropped_, {});
}

}  // namespace sakia
