#include "server/sync_stream.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "server/throttle.h"
#include "sync/lines.h"

namespace sakia {
namespace {

// Varied, so that clients which connected together drift apart.
Duration KeepalivePeriod() { return Duration(18'000 + (RandomNumber() % 4'000)); }

SyncRequest AsUser(SyncRequest request, Token token) {
  LogDebug("a stream begins for user {}, client {}, from {}, with app_metadata {}", token.user_id,
           request.client_id, request.user_agent, request.app_metadata);
  request.rules.user_id = std::move(token.user_id);
  request.rules.claims = std::move(token.claims);
  return request;
}

}  // namespace

OrApiError<std::unique_ptr<Seat>> Seat::Take(Services& services) {
  if (services.streams++ < services.max_streams) return std::unique_ptr<Seat>(new Seat(services));
  --services.streams;
  static Throttle throttle;
  if (throttle.Allow()) {
    LogWarning("refused a client: {} streams are open. Raise api.parameters.max_concurrent_connections",
               services.max_streams);
  }
  return ApiError::Busy("The server has too many open streams.");
}

Seat::Seat(Services& services) : services_(services) { MoveGauge(Gauge::kConnections, 1); }

Seat::~Seat() {
  --services_.streams;
  MoveGauge(Gauge::kConnections, -1);
}

SyncStream::SyncStream(SyncBackend& backend, SyncRequest request, Token token, Time now, const Wakers& wakers)
    : backend_(backend),
      encoding_(request.encoding),
      client_(ClientId::Of(token.user_id, request.client_id)),
      wake_late_(wakers.wake_late),
      timer_(now, token.expires, KeepalivePeriod()),
      session_(backend.hub, AsUser(std::move(request), std::move(token)), wakers.wake) {}

OrApiError<SyncStream::State> SyncStream::Pull(Time now, std::vector<Line>& lines) {
  OrApiError<State> state = now < expires() ? Advance(now, lines) : State::kEnded;
  if (std::holds_alternative<ApiError>(state)) {
    lines.clear();
  } else if (const std::optional<int64_t> seconds = timer_.TakeDue(now)) {
    lines.push_back(KeepaliveLine(encoding_, *seconds));
  }
  return state;
}

OrApiError<SyncStream::State> SyncStream::Advance(Time now, std::vector<Line>& lines) {
  const Result<bool> welcomed = HasBeenIssued(welcome_);
  if (!welcomed.ok()) return ApiError::Internal("create a write checkpoint", welcomed.status());
  if (!*welcomed) return State::kIdle;
  const Result<Session::Step> step = session_.Next(lines);
  if (!step.ok()) return ApiError::Internal("continue a sync stream", step.status());
  if (*step == Session::Step::kNoConfig)
    return ApiError{500, "PSYNC_S2302", "No sync config is active yet. The first copy may still be running."};
  if (*step == Session::Step::kNewcomer) Welcome(now);
  if (*step == Session::Step::kEnded) return State::kEnded;
  return *step == Session::Step::kMore ? State::kMore : State::kIdle;
}

// What the client uploaded before it came is in the source by now, so a write checkpoint made now covers it.
// The time in milliseconds is above any number that another server has counted to, or has welcomed it with.
void SyncStream::Welcome(Time now) {
  welcome_ = IssueThenWake(
      backend_, {.client = client_, .at_least = now.time_since_epoch().count(), .only_if_new = true},
      wake_late_);
}

}  // namespace sakia
