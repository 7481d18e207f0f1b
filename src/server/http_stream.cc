#include "server/http_stream.h"

#include "base/metrics.h"
#include "sync/lines.h"

namespace sakia {
namespace {

size_t SizeOf(std::span<const Line> lines) {
  size_t size = 0;
  for (const Line& line : lines) size += line->size();
  return size;
}

}  // namespace

HttpStream::HttpStream(std::unique_ptr<Seat> seat, SyncBackend& backend, StreamJob job,
                       const Framing& framing, Time now, const Wakers& wakers)
    : seat_(std::move(seat)),
      framing_(framing),
      coding_(job.coding),
      compressor_(Compressor::For(job.coding)),
      stream_(backend, std::move(job.request), std::move(job.token), now, wakers) {}

Exchange::Then HttpStream::Pull(std::string& /*input*/, Time now, Outbox& out) {
  using State = SyncStream::State;
  const OrApiError<State> outcome = stream_.Pull(now, lines_);
  if (const auto* error = std::get_if<ApiError>(&outcome)) {
    if (!started_) {
      PutReply(out, Reply::Of(*error), framing_);
      return Then::kFinish;
    }
    // The body is left unfinished, so that the client sees a failure.
    lines_.push_back(
        ErrorLine(stream_.encoding(), error->code, error->status, error->description, error->name()));
    PutLines(/*last=*/false, out);
    return Then::kClose;
  }
  const State state = std::get<State>(outcome);
  if (!lines_.empty() || state == State::kEnded) PutLines(state == State::kEnded, out);
  if (state != State::kIdle) return state == State::kMore ? Then::kPull : Then::kFinish;
  if (compressor_) compressor_->Rest();
  lines_.shrink_to_fit();
  return Then::kWait;
}

void HttpStream::PutLines(bool last, Outbox& out) {
  if (!std::exchange(started_, true)) {
    PutStreamHead(out, stream_.encoding() == Encoding::kBson ? kBsonStreamType : kJsonStreamType,
                  compressor_ ? coding_ : "", framing_);
  }
  Count(Counter::kBytesSynced, SizeOf(lines_));
  if (compressor_) {
    std::string bytes = lines_.empty() ? "" : compressor_->Add(lines_);
    if (last) bytes += compressor_->Finish();
    lines_ = {std::make_shared<const std::string>(std::move(bytes))};
  }
  Count(Counter::kBytesSent, SizeOf(lines_));
  PutChunk(out, lines_, last, framing_);
  lines_.clear();
}

}  // namespace sakia
