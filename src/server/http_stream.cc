#include "server/http_stream.h"

#include "base/hash.h"

namespace sakia {
namespace {

// Varied, so that clients which connected together drift apart.
Duration KeepalivePeriod() { return Duration(18'000 + (RandomNumber() % 4'000)); }

Line MakeLine(std::string json) { return std::make_shared<const std::string>(std::move(json += '\n')); }

}  // namespace

HttpStream::HttpStream(Hub& hub, StreamJob job, const Framing& framing, Time now, std::function<void()> wake)
    : session_(hub, std::move(job.request), std::move(wake)),
      timer_(now, job.expires, KeepalivePeriod()),
      framing_(framing) {}

HttpStream::Then HttpStream::Pull(bool ready, Time now, Outbox& outbox) {
  Then then = now < timer_.expires() ? Then::kWait : Then::kFinish;
  if (ready && then == Then::kWait) {
    const Result<Session::Step> step = session_.Next(outbox.lines());
    if (!step.ok()) return Fail(ApiError::Internal("continue a sync stream", step.status()), outbox);
    if (*step == Session::Step::kNoConfig) {
      return Fail({500, "PSYNC_S2302", "No sync config is active yet. The first copy may still be running."},
                  outbox);
    }
    if (*step == Session::Step::kMore) then = Then::kPull;
    if (*step == Session::Step::kEnded) then = Then::kFinish;
  }
  if (const std::optional<int64_t> seconds = timer_.TakeDue(now)) {
    outbox.lines().push_back(MakeLine(fmt::format(R"({{"token_expires_in":{}}})", *seconds)));
  }
  if (!outbox.lines().empty() || then == Then::kFinish) {
    outbox.PutLines({.first = !started_, .last = then == Then::kFinish}, framing_);
    started_ = true;
  }
  return then;
}

HttpStream::Then HttpStream::Fail(const ApiError& error, Outbox& outbox) {
  outbox.lines().clear();
  if (!started_) {
    outbox.PutReply(Reply::Of(error), framing_);
    return Then::kFinish;
  }
  outbox.lines().push_back(MakeLine(error.ToJson()));
  outbox.PutLines({}, framing_);
  return Then::kCut;
}

}  // namespace sakia
