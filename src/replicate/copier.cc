#include "replicate/copier.h"

#include <algorithm>

namespace sakia {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20;
// A deploy's batches share their stream with clients' changes, so each is a short commit of its own. Rows are
// gathered and sorted by bucket first, or interleaved buckets would get chunks of one row.
constexpr size_t kGatheredBytes = size_t{32} << 20;
constexpr size_t kSliceBytes = size_t{512} << 10;

}  // namespace

Result<std::unique_ptr<Copier>> Copier::Start(SourceSession& session, const Feed& feed, Inbox& inbox,
                                              bool at_once) {
  std::unique_ptr<Copier> copier(new Copier(feed, inbox));
  SAKIA_ASSIGN(copier->copy_,
               session.OpenCopy(feed.table(), feed.record().cursor, copier->stop_.get_token()));
  const auto run = [self = copier.get()] {
    Status outcome = self->copy_->Run(*self);
    self->batch_.end = std::move(outcome);
    std::ignore = self->Send();  // It fails only if nobody is listening.
  };
  if (at_once) run();
  if (!at_once) copier->thread_ = std::jthread(run);
  return copier;
}

Copier::Copier(const Feed& feed, Inbox& inbox)
    : inbox_(inbox),
      keyed_(feed.table()->keyed),
      gathers_(feed.deploying()),
      placer_(feed.part(), feed.table()) {}

Copier::~Copier() {
  stop_.request_stop();
  thread_ = {};
  inbox_.DropCopies();
}

Status Copier::OnSnapshot(const Position& position) {
  // Rows already in the batch only wait a little longer than they had to.
  batch_.position = position;
  return {};
}

Status Copier::OnRow(const Row& row) {
  batch_.rows.push_back(placer_.Place(row, Keep::kLikely, *arena_));
  return arena_->used() >= (gathers_ ? kGatheredBytes : kBatchBytes) ? Send() : Status();
}

Status Copier::OnCursor(std::string_view cursor, double fraction_done) {
  batch_.cursor = cursor;
  batch_.fraction_done = fraction_done;
  return gathers_ ? Status() : Send();
}

Status Copier::Send() {
  CopyBatch last =
      std::exchange(batch_, {.position = batch_.position, .fraction_done = batch_.fraction_done});
  batch_.rows.reserve(last.rows.size());
  last.arena = std::exchange(arena_, std::make_shared<Arena>());
  last.bytes = last.arena->used();
  if (!gathers_ || last.bytes <= kSliceBytes) return Push(std::move(last));

  std::ranges::sort(last.rows, {}, [](const PlacedRow& row) {
    return std::tuple(row.placements.empty() ? 0 : row.placements.front().key.low, row.key);
  });
  const size_t slice = 1 + (last.rows.size() * kSliceBytes / last.bytes);
  for (; last.rows.size() > slice; last.rows.resize(last.rows.size() - slice)) {
    const std::span<const PlacedRow> rows = std::span(last.rows).last(slice);
    SAKIA_TRY(Push({.position = last.position,
                    .rows = {rows.begin(), rows.end()},
                    .arena = last.arena,
                    .bytes = kSliceBytes,
                    .fraction_done = last.fraction_done}));
  }
  last.bytes = kSliceBytes;
  return Push(std::move(last));
}

Status Copier::Push(CopyBatch batch) {
  if (inbox_.PushCopy(std::move(batch), stop_.get_token())) return {};
  return Error(Code::kCancelled, "the copy was stopped");
}

}  // namespace sakia
