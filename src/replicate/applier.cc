#include "replicate/applier.h"

#include <algorithm>
#include <thread>

#include "base/metrics.h"

namespace sakia {
namespace {

using Kind = LogEvent::Kind;

constexpr Duration kLongestWait = std::chrono::milliseconds(500);
// Without marks nobody can tell us that a write checkpoint is waiting for the position.
constexpr Duration kUnmarkedInterval = std::chrono::milliseconds(50);
// Such rows are large, and one fetch holds them all.
constexpr size_t kFetchRows = 128;

// While the source has been written to this recently, a deploy's copy rests this many times as long as it
// works. Most changes then find the writer idle.
constexpr Duration kBusyFor = std::chrono::seconds(1);
constexpr int kRestPerWork = 3;

// A commit that held this many transactions is followed by a short pause. In such a flood, commits that
// follow each other at once would spend on their fixed costs what the source and the store need.
constexpr size_t kFlood = 16;
constexpr Duration kLongestGathering = std::chrono::milliseconds(10);

using Stopwatch = std::chrono::steady_clock;

bool ChangesRow(const LogEvent& event) {
  return event.kind == Kind::kInsert || event.kind == Kind::kUpdate || event.kind == Kind::kDelete;
}

// False for a change that was decoded, or not, as something other than what the feed takes.
bool Fits(const LogEvent& change, const Feed& feed) {
  return change.table && (change.table == feed.table() || change.table->Matches(*feed.table()));
}

}  // namespace

Applier::Applier(const Backfiller::Context& context, Options options, Store& store, const Fence& fence,
                 StreamRecord stream, std::vector<TableRecord> tables, std::stop_token stop)
    : context_(context),
      options_(std::move(options)),
      position_interval_(context.log.has_marks() ? options_.heartbeat_interval : kUnmarkedInterval),
      stop_(std::move(stop)),
      sent_(stream),
      stream_(std::move(stream)),
      writer_(store, fence, stream_.resume),
      backfiller_(context, *this, writer_, std::move(tables)),
      last_commit_(context.clock.Now()) {}

Status Applier::Start() {
  SAKIA_TRY(writer_.ids().TopUp());
  if (context_.log.may_repeat() && in_transaction()) {
    stream_.consistent_from = std::max(stream_.consistent_from, stream_.resume.transaction);
    stream_.resume = {stream_.resume.position};
  }
  return Settle();
}

Status Applier::Step() {
  std::this_thread::sleep_for(std::exchange(gather_for_, {}));
  const auto rest = std::chrono::ceil<Duration>(copy_rests_until_ - Stopwatch::now());
  if (!backfiller_.catalog_due()) {
    // No copied rows are ready at the empty position.
    const bool rests = rest > Duration::zero();
    const Duration longest = stream_ != sent_ ? std::min(kLongestWait, position_interval_) : kLongestWait;
    context_.inbox.Wait(rests ? Position() : stream_.resume.position, rests ? rest : longest, stop_);
  }
  SAKIA_ASSIGN(const std::deque<LogBatch> batches, context_.inbox.TakeLog());
  for (const LogBatch& batch : batches) {
    Count(Counter::kChunksReplicated);
    SAKIA_TRY(Prefetch(batch));
    for (const LogEvent& event : batch.events) SAKIA_TRY(Apply(event));
  }
  return Settle();
}

Status Applier::Prefetch(const LogBatch& batch) {
  Arena keys;
  std::vector<RowId> rows;
  uint64_t transaction = transaction_;
  const Position* begin = &stream_.resume.transaction;
  for (const LogEvent& event : batch.events) {
    if (event.kind == Kind::kBegin) {
      transaction = event.transaction;
      begin = &event.position;
    }
    if (!ChangesRow(event)) continue;
    for (const Feed* feed : backfiller_.Followers(event.table_id, transaction, *begin))
      feed->ListRows(event, keys, rows);
  }
  return writer_.Prefetch(rows);
}

Status Applier::Apply(const LogEvent& event) {
  ResumePoint& resume = stream_.resume;
  switch (event.kind) {
    case Kind::kBegin:
      if (in_transaction() && resume.transaction != event.position) {
        return Error(Code::kLost, "the source's log no longer holds a transaction that was half applied");
      }
      resume.transaction = event.position;
      transaction_ = event.transaction;
      changes_seen_ = 0;
      return {};
    case Kind::kIdle:
      if (in_transaction() || event.position <= resume.position) return {};
      resume = {event.position};
      return OfferCheckpoint();
    case Kind::kCommit:
      resume = {event.position};
      transactions_ += std::exchange(changed_feeds_, false) ? 1 : 0;
      SAKIA_TRY(OfferCheckpoint());
      if (!source_time_ && stream_.checkpoint.op != sent_.checkpoint.op) source_time_ = event.committed_at;
      return {};
    default:
      // Applying a change twice is not harmless, so a replay skips what an earlier commit took in.
      if (++changes_seen_ <= resume.changes) return {};
      SAKIA_TRY(ApplyChange(event));
      resume.changes = changes_seen_;
      return MakeRoom();
  }
}

Status Applier::ApplyChange(const LogEvent& change) {
  if (change.kind == Kind::kMark) {
    marked_ = true;
    backfiller_.RequestCatalogCheck();
    return {};
  }

  if (change.after_ddl || (change.kind != Kind::kIgnored && !backfiller_.Knows(change.table_id))) {
    ReadSourceAfterThisTransaction();
    backfiller_.RequestCatalogCheck();
  }

  for (const SourceTableId table : change.invalidated) Invalidate(table);
  if (change.position > stream_.consistent_from) stream_.consistent_from = change.position;

  const Position& begin = stream_.resume.transaction;
  const std::span<Feed* const> feeds = backfiller_.Followers(change.table_id, transaction_, begin);
  if (feeds.empty()) return {};
  has_work_to_store_ = true;
  changed_feeds_ = true;
  Count(Counter::kRowsReplicated);
  // They all have the same description.
  if (!Fits(change, *feeds.front())) return ApplyUnfitting(change);
  for (Feed* feed : feeds) {
    SAKIA_TRY(change.kind == Kind::kTruncate
                  ? Truncate(*feed)
                  : feed->Apply(change, /*may_be_ahead=*/begin < stream_.consistent_from));
    if (feed->incomplete_rows() == 0) continue;
    ReadSourceAfterThisTransaction();
    incomplete_[feed->record().id] = feed;
    if (feed->incomplete_rows() >= kFetchRows) SAKIA_TRY(FetchIncompleteRows());
  }
  return {};
}

Status Applier::ApplyUnfitting(const LogEvent& change) {
  ReadSourceAfterThisTransaction();
  SAKIA_TRY(FetchIncompleteRows());
  SAKIA_TRY(CheckCatalog());
  for (Feed* feed : backfiller_.Followers(change.table_id, transaction_, stream_.resume.transaction)) {
    // Decoding the change again costs far less than a copy.
    if (feed->adapted()) return Error(Code::kStale, "a table has been altered");
    backfiller_.Recopy(*feed);
  }
  return {};
}

void Applier::Invalidate(SourceTableId table) {
  for (Feed* feed : backfiller_.Followers(table, transaction_, stream_.resume.transaction)) {
    ReadSourceAfterThisTransaction();
    backfiller_.Recopy(*feed);
    has_work_to_store_ = true;
  }
}

Status Applier::Truncate(Feed& feed) {
  if (feed.record().phase == BackfillPhase::kCopying) {
    backfiller_.Recopy(feed);
    return {};
  }
  // The commits made on the way leave the resume point before this change, and repeating it is harmless.
  SAKIA_TRY(Flush());
  return feed.RemoveAllRows([&] { return MakeRoom(); });
}

void Applier::ReadSourceAfterThisTransaction() {
  if (awaited_.empty() || awaited_.back() != transaction_) awaited_.push_back(transaction_);
}

Status Applier::AwaitTransactions() {
  return awaited_.empty() ? Status() : context_.session.AwaitVisible(std::exchange(awaited_, {}));
}

Status Applier::FetchIncompleteRows() {
  for (const auto& [id, feed] : std::exchange(incomplete_, {})) {
    if (feed->incomplete_rows() == 0) continue;
    SAKIA_TRY(AwaitTransactions());
    const Result<Position> as_of = feed->Fetch(context_.session);
    if (as_of.status().code() == Code::kStale) {
      backfiller_.Recopy(*feed);
      continue;
    }
    SAKIA_TRY(as_of.status());
    stream_.consistent_from = std::max(stream_.consistent_from, *as_of);
  }
  return {};
}

Status Applier::Settle() {
  SAKIA_TRY(FetchIncompleteRows());
  const Time now = context_.clock.Now();
  if (backfiller_.catalog_due() || std::chrono::abs(now - last_catalog_check_) >= options_.catalog_interval)
    SAKIA_TRY(CheckCatalog());
  if (has_work_to_store_) last_change_ = now;
  SAKIA_TRY(CommitIfDue());
  SAKIA_TRY(CopySome());

  const Duration waited = std::chrono::abs(context_.clock.Now() - last_commit_);
  const bool has_work = has_work_to_store_ || !writer_.empty();
  const bool has_moved = has_work ? stream_.checkpoint != sent_.checkpoint : stream_ != sent_;
  const bool overdue =
      (has_work && waited >= options_.idle_commit_interval) || (has_moved && waited >= position_interval_);
  return overdue ? FlushAside() : writer_.Poll();
}

Status Applier::CheckCatalog() {
  SAKIA_TRY(AwaitTransactions());
  last_catalog_check_ = context_.clock.Now();
  return backfiller_.CheckCatalog();
}

Status Applier::CopySome() {
  const Stopwatch::time_point started = Stopwatch::now();
  if (started < copy_rests_until_) return {};
  SAKIA_TRY(backfiller_.Advance(stream_.resume.position));
  SAKIA_TRY(CommitIfDue());
  if (backfiller_.deploying() && !options_.single_threaded &&
      std::chrono::abs(context_.clock.Now() - last_change_) < kBusyFor) {
    const Stopwatch::time_point now = Stopwatch::now();
    copy_rests_until_ = now + std::min<Stopwatch::duration>((now - started) * kRestPerWork, kLongestWait);
  }
  return {};
}

Status Applier::CommitIfDue() {
  SAKIA_TRY(OfferCheckpoint());
  return commit_due_ ? Flush() : Status();
}

Status Applier::OfferCheckpoint() {
  const Position& position = stream_.resume.position;
  const bool can_serve = backfiller_.done() || backfiller_.deploying();
  if (in_transaction() || !can_serve || !incomplete_.empty() || position < stream_.consistent_from) return {};
  if (!stream_.active && !std::exchange(taking_over_, true)) {
    if (options_.before_takeover) SAKIA_TRY(options_.before_takeover());
    return HoldCheckpoints();
  }
  stream_.checkpoint = {writer_.ids().last(), position};
  if (std::exchange(marked_, false) || stream_.checkpoint.op != sent_.checkpoint.op) commit_due_ = true;
  if (!stream_.building || !backfiller_.done()) return {};

  const bool replaces =
      std::exchange(stream_.active, std::exchange(stream_.building, std::nullopt)).has_value();
  SAKIA_TRY(Flush());
  // From here on compaction deletes what only the old config had, so this job must not write to that.
  return replaces ? Error(Code::kStale, "the new sync config is serving") : Status();
}

Status Applier::HoldCheckpoints() {
  SAKIA_ASSIGN(const Position head, context_.source.Head());
  stream_.consistent_from = std::max(stream_.consistent_from, head);
  return context_.source.Mark();
}

Status Applier::MakeRoom() {
  if (stop_.stop_requested()) return Error(Code::kCancelled, "replication was stopped");
  return writer_.pending_bytes() >= options_.max_batch_bytes ? FlushAside() : Status();
}

Result<Commit> Applier::TakeCommit() {
  SAKIA_TRY(FetchIncompleteRows());
  Commit commit{.stream = stream_, .source_time = std::exchange(source_time_, std::nullopt)};
  backfiller_.AddRecords(commit);
  Count(Counter::kTransactionsReplicated, std::exchange(transactions_, 0));
  sent_ = stream_;
  commit_due_ = false;
  has_work_to_store_ = false;
  return commit;
}

Status Applier::Flush() {
  const bool flooded = transactions_ >= kFlood && !options_.single_threaded;
  SAKIA_ASSIGN(Commit commit, TakeCommit());
  const std::optional<PreciseTime> source_time = commit.source_time;
  const Stopwatch::time_point started = Stopwatch::now();
  SAKIA_TRY(writer_.Flush(std::move(commit)));
  if (flooded)
    gather_for_ = std::min(std::chrono::ceil<Duration>(2 * (Stopwatch::now() - started)), kLongestGathering);
  if (source_time) ObserveSince(Latency::kCommitToCheckpoint, *source_time);
  last_commit_ = context_.clock.Now();
  return {};
}

Status Applier::FlushAside() {
  if (commit_due_) return Flush();
  SAKIA_ASSIGN(Commit commit, TakeCommit());
  SAKIA_TRY(writer_.FlushAside(std::move(commit),
                               options_.single_threaded ? std::launch::deferred : std::launch::async));
  last_commit_ = context_.clock.Now();
  return {};
}

}  // namespace sakia
