#include "server/authenticator.h"

#include <algorithm>

#include "base/metrics.h"
#include "server/throttle.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

constexpr Duration kFreshFor = 5min;
constexpr Duration kUsableFor = 1h;
constexpr Duration kFirstPause = 100ms;
constexpr Duration kLongestPause = 1min;
constexpr size_t kMostWaiting = 100'000;

bool IsForVerifying(const Json& key) {
  const std::span<const Json> operations = key.ItemsOf("key_ops");
  return (key.Find("use") == nullptr || key.TextOf("use") == "sig") &&
         (key.Find("key_ops") == nullptr || std::ranges::count(operations, "verify", &Json::text) > 0);
}

// Keys that cannot be used are passed over, since providers publish kinds that we have no need of. A shared
// secret that anyone can fetch is none.
Result<std::vector<Jwk>> ParseKeySet(const Result<std::string>& body) {
  SAKIA_TRY(body.status());
  const Result<Json> set = Json::Parse(*body);
  if (!set.ok() || !set->Find("keys") || set->Find("keys")->kind != Json::Kind::kArray)
    return Error(Code::kUnavailable, "the reply is not a JSON object with a list of `keys`. Check the URL");
  std::vector<Jwk> keys;
  for (const Json& key : set->ItemsOf("keys")) {
    Jwk jwk = Jwk::From([&](std::string_view member) { return std::string(key.TextOf(member)); });
    if (jwk.kty != "oct" && IsForVerifying(key) && SignatureKey::Import(jwk).ok())
      keys.push_back(std::move(jwk));
  }
  return keys;
}

}  // namespace

Result<std::unique_ptr<Authenticator>> Authenticator::Create(const AuthOptions& options, FetchUrl fetch,
                                                             const Clock& clock) {
  SAKIA_ASSIGN(TokenVerifier configured, TokenVerifier::Create(options));
  std::unique_ptr<Authenticator> self(new Authenticator(std::move(configured), std::move(fetch), clock));
  const std::scoped_lock lock(self->mutex_);
  for (const JwksUri& uri : options.jwks_uris) {
    KeySource& source = self->sources_.emplace_back();
    source.uri = uri;
    source.name =
        uri.is_supabase ? "Supabase" : fmt::format("client_auth.jwks_uri[{}]", self->sources_.size() - 1);
    source.thread =
        std::jthread([&, &owner = *self](const std::stop_token& stop) { owner.Follow(source, stop); });
  }
  return self;
}

Authenticator::Authenticator(TokenVerifier configured, FetchUrl fetch, const Clock& clock)
    : configured_(std::move(configured)),
      fetch_(std::move(fetch)),
      clock_(clock),
      verifier_(std::make_shared<TokenVerifier>(configured_)) {}

// Each thread reads all the sources.
Authenticator::~Authenticator() {
  for (KeySource& source : sources_) source.thread = {};
}

bool Authenticator::KeySource::will_answer_soon() const {
  return fetching || (wanted && next_fetch < SteadyClock::now() + Login::kLongestWait);
}

void Authenticator::Age(Time now) {
  for (KeySource& source : sources_) {
    if (!source.fetched_at || now - *source.fetched_at < kFreshFor) continue;
    if (!source.fetching && !std::exchange(source.wanted, true)) wanted_.notify_all();
    if (now - *source.fetched_at < kUsableFor) continue;
    source.keys.clear();
    source.fetched_at.reset();
    Rebuild();
  }
}

void Authenticator::Rebuild() {
  auto verifier = std::make_shared<TokenVerifier>(configured_);
  for (const KeySource& source : sources_) {
    for (const Jwk& key : source.keys) SAKIA_CHECK(verifier->Trust(key, source.uri.is_supabase).ok());
  }
  verifier_ = std::move(verifier);
}

std::optional<ApiError> Authenticator::MissingKeys() const {
  for (const KeySource& source : sources_) {
    if (source.fetched_at) continue;
    const bool forbidden = source.failure.code() == Code::kMisconfigured;
    return ApiError{
        401, forbidden ? "PSYNC_S2203" : "PSYNC_S2204",
        fmt::format("No known key matches the token, and those of {} could not be fetched{}.", source.name,
                    source.failure.ok() ? " in time" : ". The server's log has the cause")};
  }
  return std::nullopt;
}

void Authenticator::Follow(KeySource& source, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wanted_.wait(lock, stop, [&] { return source.wanted; }) && !stop.stop_requested()) {
    if (SteadyClock::now() > source.next_fetch + kLongestPause) source.pause = {};
    wanted_.wait_until(lock, stop, source.next_fetch, [] { return false; });
    source.wanted = false;
    source.fetching = true;
    lock.unlock();
    Result<std::vector<Jwk>> keys = ParseKeySet(fetch_(source.uri.url, stop));
    if (stop.stop_requested()) return;

    lock.lock();
    source.fetching = false;
    source.pause = std::clamp(2 * source.pause, kFirstPause, kLongestPause);
    source.next_fetch = SteadyClock::now() + source.pause;
    source.failure = keys.status();
    if (keys.ok()) {
      source.keys = *std::move(keys);
      source.fetched_at = clock_.Now();
      source.alerts.Clear();
      Rebuild();
    } else {
      source.alerts.Set(LogLevel::kError, fmt::format("cannot fetch the keys of {}: {}", source.name,
                                                      source.failure.message()));
    }
    ++fetches_ended_;
    const std::vector<std::function<void()>> waiting = std::exchange(waiting_, {});
    lock.unlock();
    for (const std::function<void()>& wake : waiting) wake();
    lock.lock();
  }
}

std::optional<OrApiError<Token>> Login::Poll(Time now) {
  std::optional<OrApiError<Token>> outcome = Try(now);
  if (const ApiError* refusal = outcome ? std::get_if<ApiError>(&*outcome) : nullptr) {
    Count(Counter::kTokenErrors);
    static Throttle throttle;
    if (throttle.Allow()) LogInfo("refused a token: [{}] {}", refusal->code, refusal->description);
  }
  return outcome;
}

std::optional<OrApiError<Token>> Login::Try(Time now) {
  Authenticator& keys = authenticator_;
  std::unique_lock lock(keys.mutex_);
  if (waits_after_ == keys.fetches_ended_ && now < deadline_) return std::nullopt;
  keys.Age(now);
  for (std::shared_ptr<const TokenVerifier> tried;;) {
    tried = keys.verifier_;
    lock.unlock();
    TokenVerifier::Verdict verdict = tried->Verify(authorization_, now);
    if (!verdict.another_key_may_fit) return std::move(verdict.outcome);
    lock.lock();
    if (tried != keys.verifier_) continue;

    if (!waits_after_) {
      for (auto& source : keys.sources_) source.wanted = true;
      keys.wanted_.notify_all();
    }
    if (now >= deadline_ || keys.waiting_.size() >= kMostWaiting ||
        std::ranges::none_of(keys.sources_, &Authenticator::KeySource::will_answer_soon)) {
      return keys.MissingKeys().value_or(std::get<ApiError>(verdict.outcome));
    }
    waits_after_ = keys.fetches_ended_;
    keys.waiting_.push_back(wake_);
    return std::nullopt;
  }
}

}  // namespace sakia
