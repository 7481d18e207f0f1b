#include "sync/session.h"

#include "base/metrics.h"
#include "sync/client_buckets.h"
#include "sync/client_lookups.h"

namespace sakia {
namespace {

// A newer checkpoint may cut into a download once this many ops are out, so that urgent buckets need not
// wait.
constexpr size_t kOpsBeforeInterruption = 1000;

}  // namespace

class Session::Impl {
 public:
  Impl(Hub& hub, SyncRequest request, std::function<void()> wake)
      : hub_(hub),
        request_(std::move(request.rules)),
        client_(ClientId::Of(request_.user_id, request.client_id)),
        encoding_(request.encoding),
        may_be_newcomer_(!request.client_id.empty()),
        subscription_(hub, client_, std::move(wake)),
        lookups_(subscription_, request_, hub.limits()),
        buckets_(hub, subscription_, std::move(request.buckets), request.encoding) {}

  Result<Step> Next(std::vector<Line>& lines) {
    Result<Step> step = Advance(lines);
    if (step.status().code() != Code::kStale) return step;
    // The view can no longer be read. Whatever was announced at it is never completed: the next checkpoint
    // is.
    overtaken_ = true;
    Count(Counter::kCheckpointsOvertaken);
    return Step::kMore;
  }

 private:
  Result<Step> Advance(std::vector<Line>& lines) {
    // A client's first checkpoint must be no older than the store's, or it could go back in time.
    const bool catch_up = !config_ || std::exchange(overtaken_, false);
    if (catch_up) SAKIA_TRY(hub_.Refresh());

    if (catch_up || !incomplete_ || ops_sent_ >= kOpsBeforeInterruption) {
      view_ = subscription_.Take(changes_);
      if (!view_) return Step::kNoConfig;
      if (config_ && view_->config()->stream != config_->stream) return Step::kEnded;
      if (std::exchange(may_be_newcomer_, false) && buckets_.HoldsOnlyStrangersTo(*view_->config())) {
        SAKIA_ASSIGN(const auto snapshot, hub_.store().Read());
        SAKIA_ASSIGN(const WriteCheckpoint stored, snapshot->WriteCheckpointOf(client_));
        if (stored.number == 0) return Step::kNewcomer;
      }
      if (changes_.any()) SAKIA_TRY(Announce(lines));
      if (!incomplete_) return Idle();
    }

    if (const std::optional<int> priority = buckets_.priority()) {
      SAKIA_ASSIGN(const size_t ops, buckets_.Download(*view_, lines));
      ops_sent_ += ops;
      Count(Counter::kOperationsSynced, ops);
      if (buckets_.priority() == priority) return Step::kMore;
      if (buckets_.priority()) {
        lines.push_back(CompleteLine(encoding_, announced_->last_op, priority));
        return Step::kMore;
      }
    }
    lines.push_back(CompleteLine(encoding_, announced_->last_op, std::nullopt));
    if (owed_since_) ObserveSince(Latency::kCommitToClient, *std::exchange(owed_since_, std::nullopt));
    incomplete_ = false;
    // A wake that came during the download has been spent on it.
    return subscription_.HasChanges() ? Step::kMore : Idle();
  }

  // An idle session must not pin its view's summaries.
  Step Idle() {
    view_.reset();
    return Step::kIdle;
  }

  // Sends a checkpoint line if `changes_` make a difference to this client.
  Status Announce(std::vector<Line>& lines) {
    ViewReader reader(hub_.store(), *view_);
    CheckpointHeader header{view_->checkpoint().op, announced_ ? announced_->write_checkpoint : 0};
    if (changes_.write_checkpoint) {
      SAKIA_ASSIGN(const WriteCheckpoint latest, reader.WriteCheckpointOf(client_));
      if (latest.position > view_->checkpoint().position) {
        subscription_.AwaitPosition(latest.position);
      } else if (latest.number != 0) {
        header.write_checkpoint = latest.number;
      }
    }

    SAKIA_ASSIGN(rules::Resolution resolution, lookups_.Resolve(reader, changes_));
    const Result<ClientBuckets::Difference> updated = buckets_.Update(reader, changes_, resolution);
    if (!updated.ok()) {
      lookups_.Forget();  // Its next resolution would build on this one.
      return updated.status();
    }
    const ClientBuckets::Difference& difference = *updated;
    changes_ = {};

    // A diff cannot describe streams, so a deploy takes a whole checkpoint. The client keeps what it has.
    if (std::exchange(config_, view_->config()) != view_->config()) {
      lines.push_back(CheckpointLine(encoding_, header, buckets_.All(), *config_->plan, resolution.streams));
    } else if (!difference.updated.empty() || !difference.removed.empty() ||
               header.write_checkpoint != announced_->write_checkpoint) {
      lines.push_back(DiffLine(encoding_, header, difference.updated, difference.removed));
      if (!owed_since_ && !difference.updated.empty()) owed_since_ = view_->source_time();
    } else {
      return {};
    }
    announced_ = header;
    incomplete_ = true;
    ops_sent_ = 0;
    return {};
  }

  Hub& hub_;
  const rules::Request request_;
  const ClientId client_;
  const Encoding encoding_;
  bool may_be_newcomer_;
  Hub::Subscription subscription_;
  ClientLookups lookups_;
  ClientBuckets buckets_;

  std::shared_ptr<const ServedConfig> config_;  // Of the last checkpoint announced.
  std::shared_ptr<const View> view_;
  // Between the last view that was applied in full, and `view_`.
  Changes changes_{.write_checkpoint = true};
  bool overtaken_ = false;

  std::optional<CheckpointHeader> announced_;
  bool incomplete_ = false;
  size_t ops_sent_ = 0;                    // Since it was announced.
  std::optional<PreciseTime> owed_since_;  // Of the oldest change that has been announced and not completed.
};

Session::Session(Hub& hub, SyncRequest request, std::function<void()> wake)
    : impl_(std::make_unique<Impl>(hub, std::move(request), std::move(wake))) {}

Session::~Session() = default;

Result<Session::Step> Session::Next(std::vector<Line>& lines) { return impl_->Next(lines); }

}  // namespace sakia
