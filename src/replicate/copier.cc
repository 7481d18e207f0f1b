#include "replicate/copier.h"

namespace sakia {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20;

}  // namespace

Result<std::unique_ptr<Copier>> Copier::Start(SourceSession& session, const Deployment& deployment,
                                              const Feed& feed, Inbox& inbox) {
  std::unique_ptr<Copier> copier(new Copier(deployment, feed, inbox));
  SAKIA_ASSIGN(copier->copy_,
               session.OpenCopy(feed.table(), feed.record().cursor, copier->stop_.get_token()));
  copier->thread_ = std::jthread([self = copier.get()] {
    Status outcome = self->copy_->Run(*self);
    self->batch_.end = std::move(outcome);
    std::ignore = self->Send();  // It fails only if nobody is listening.
  });
  return copier;
}

Copier::Copier(const Deployment& deployment, const Feed& feed, Inbox& inbox)
    : inbox_(inbox),
      keyed_(feed.table()->keyed),
      placer_(deployment, feed.table(), feed.record().definitions) {}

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
  batch_.rows.push_back(placer_.Place(row, Keep::kLikely, batch_.arena));
  return batch_.arena.used() >= kBatchBytes ? Send() : Status();
}

Status Copier::OnCursor(std::string_view cursor, double fraction_done) {
  batch_.cursor = cursor;
  batch_.fraction_done = fraction_done;
  return Send();
}

Status Copier::Send() {
  CopyBatch next{.position = batch_.position, .fraction_done = batch_.fraction_done};
  next.rows.reserve(batch_.rows.size());
  if (inbox_.PushCopy(std::exchange(batch_, std::move(next)), stop_.get_token())) return {};
  return Error(Code::kCancelled, "the copy was stopped");
}

}  // namespace sakia
