#include "replicate/backfiller.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/metrics.h"

namespace sakia {
namespace {

// Then the log gets a turn.
constexpr int kBatchesPerTurn = 8;

template <typename Map>
auto FeedsOf(Map& feeds, SourceTableId table) {
  const auto [first, end] = feeds.equal_range(table);
  return std::ranges::subrange(first, end) | std::views::values;
}

}  // namespace

Backfiller::Backfiller(const Context& context, Host& host, Writer& writer, std::vector<TableRecord> stored)
    : context_(context), host_(host), writer_(writer) {
  const auto is_live = std::bind_front(&Deployment::Has, &context_.deployment);
  for (TableRecord& record : stored) {
    // Compaction deletes the others.
    if (std::ranges::any_of(record.definitions, is_live)) AddFeed(std::move(record));
  }
}

Feed& Backfiller::AddFeed(TableRecord record) {
  const SourceTableId table{record.source_id};
  return feeds_
      .emplace(std::piecewise_construct, std::tuple(table),
               std::make_tuple(std::cref(context_.deployment), std::ref(writer_), std::move(record)))
      ->second;
}

std::span<Feed* const> Backfiller::Followers(SourceTableId table, uint64_t transaction,
                                             const Position& begin) {
  followers_.clear();
  for (Feed& feed : FeedsOf(feeds_, table)) {
    if (feed.Follows(begin) && (&feed != copying_ || !copier_->Counts(transaction, begin)))
      followers_.push_back(&feed);
  }
  return followers_;
}

void Backfiller::Recopy(Feed& feed) {
  if (&feed == copying_) StopCopy();
  feed.Invalidate();
  catalog_due_ = true;
}

Status Backfiller::CheckCatalog() {
  SAKIA_ASSIGN(const Catalog catalog, context_.session.ReadCatalog());
  Warn(catalog);
  // Before any backfill notes its `since`, so that all it follows is decoded with these.
  context_.log.Describe(catalog.tables);

  std::set<const Feed*> present;
  catalogued_.clear();
  for (const SourceTablePtr& table : catalog.tables) {
    catalogued_.insert(table->id);
    SAKIA_TRY(Describe(table, present));
  }
  if (copying_ != nullptr && copying_->record().phase == BackfillPhase::kWaiting) StopCopy();
  for (auto entry = feeds_.begin(); entry != feeds_.end();) {
    if (present.contains(&entry->second)) {
      ++entry;
    } else {
      SAKIA_TRY(Drop(entry->second));
      entry = feeds_.erase(entry);
    }
  }
  catalog_due_ = false;
  next_ = ChooseNext();
  return {};
}

Status Backfiller::Describe(const SourceTablePtr& table, std::set<const Feed*>& present) {
  for (std::vector<DefinitionId>& unfed : context_.deployment.DefinitionsReading(table->name)) {
    for (const Feed& feed : FeedsOf(feeds_, table->id)) {
      const auto is_fed = [&](DefinitionId id) {
        return std::ranges::count(feed.record().definitions, id) > 0;
      };
      if (std::erase_if(unfed, is_fed) > 0) present.insert(&feed);
    }
    if (unfed.empty() || !table->copyable) continue;
    SAKIA_ASSIGN(const OpId id, writer_.ids().Next());
    present.insert(&AddFeed({TableId{Number(id)}, Number(table->id), std::move(unfed)}));
  }
  for (Feed& feed : FeedsOf(feeds_, table->id)) {
    if (present.contains(&feed)) feed.Describe(table);
    if (!table->copyable && feed.record().phase != BackfillPhase::kDone) present.erase(&feed);
  }
  return {};
}

Status Backfiller::Drop(Feed& feed) {
  if (&feed == copying_) StopCopy();
  // Stored first: if we die halfway and the table comes back, it must not pass for complete.
  feed.Invalidate();
  SAKIA_TRY(host_.HoldCheckpoints());
  SAKIA_TRY(host_.Flush());
  SAKIA_TRY(feed.RemoveAllRows([&] { return host_.MakeRoom(); }));
  dropped_.push_back(feed.record().id);
  return {};
}

void Backfiller::Warn(const Catalog& catalog) {
  std::vector<Alert> alerts;
  alerts.reserve(catalog.problems.size());
  for (const auto& [table, kind, message] : catalog.problems)
    alerts.push_back(
        {kind == Catalog::Problem::Kind::kUncopyable ? LogLevel::kError : LogLevel::kWarning, message});
  std::set<TableName> found;
  for (const SourceTablePtr& table : catalog.tables) {
    found.insert(table->name);
    found.insert(table->name.parents.begin(), table->name.parents.end());
  }
  for (const TableName& name : context_.deployment.configs().back().plan->NamedTables()) {
    if (found.contains(name)) continue;
    alerts.push_back(
        {LogLevel::kWarning,
         fmt::format("the sync config reads {}.{}, but the source does not replicate a table of that name. "
                     "It syncs no rows until it does.",
                     name.schema, name.name)});
  }
  alerts_.Set(std::move(alerts));
}

Feed* Backfiller::ChooseNext() {
  // Checkpoints wait for all but a deploy's feeds. A copy that has begun has been following the log all
  // along.
  const auto rank = [&](const Feed& feed) {
    return std::tuple(feed.deploying(), &feed != copying_, feed.record().phase != BackfillPhase::kCopying);
  };
  Feed* next = nullptr;
  bytes_waiting_ = 0;
  for (auto& [table, feed] : feeds_) {
    if (feed.record().phase == BackfillPhase::kDone) continue;
    bytes_waiting_ += feed.table()->estimated_bytes;
    if (next == nullptr || rank(feed) < rank(*next)) next = &feed;
  }
  if (next != nullptr) bytes_waiting_ -= next->table()->estimated_bytes;
  return next;
}

Status Backfiller::Advance(const Position& reached) {
  for (int turn = deploying() ? 1 : kBatchesPerTurn; turn > 0 && copier_; --turn) {
    std::optional<CopyBatch> batch = context_.inbox.TakeCopy(reached);
    if (!batch) break;
    SAKIA_TRY(Apply(*std::move(batch)));
  }
  if (catalog_due_) return {};
  if (next_ == nullptr && progress_) {
    progress_->LogSummary(context_.clock.Now());
    progress_.reset();
  }
  return next_ == copying_ ? Status() : Start(*next_);
}

Status Backfiller::Start(Feed& feed) {
  if (copying_ != nullptr) copying_->PauseBackfill();
  StopCopy();

  const TableName& name = feed.table()->name;
  const bool resumed = feed.record().phase == BackfillPhase::kCopying;
  LogInfo("{} {}.{}", resumed ? "resuming the copy of" : "copying", name.schema, name.name);
  if (!progress_) progress_.emplace(context_.clock.Now());
  if (!resumed) {
    SAKIA_ASSIGN(Position since, context_.source.Head());
    feed.BeginBackfill(std::move(since));
  }

  auto copier = Copier::Start(context_.session, feed, context_.inbox, context_.single_threaded);
  if (copier.status().code() == Code::kStale) {
    Recopy(feed);
    return {};
  }
  SAKIA_ASSIGN(copier_, std::move(copier));
  copying_ = &feed;
  return {};
}

Status Backfiller::Apply(CopyBatch batch) {
  SAKIA_TRY(copying_->ApplyCopied(batch.rows));
  if (batch.cursor) copying_->SetCursor(*std::move(batch.cursor));

  const SourceTable& table = *copying_->table();
  const auto left =
      static_cast<uint64_t>(static_cast<double>(table.estimated_bytes) * (1 - batch.fraction_done));
  progress_->Advance(context_.clock.Now(), table.name, batch.rows.size(), bytes_waiting_ + left);
  Count(Counter::kChunksReplicated);
  Count(Counter::kRowsReplicated, batch.rows.size());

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
  SAKIA_TRY(feed.FinishBackfill([&] { return host_.MakeRoom(); }));
  next_ = ChooseNext();
  return {};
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
