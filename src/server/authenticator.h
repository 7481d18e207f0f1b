// Checks clients' tokens against the configured keys, and against those that JWKS URLs serve.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "base/alerts.h"
#include "server/jwt.h"

namespace sakia {

// The body of a GET. kMisconfigured if the address rules forbid it.
using FetchUrl = std::function<Result<std::string>(const std::string& url, const std::stop_token& stop)>;

// A URL's keys are fetched on first use, in the background once they are five minutes old, and when a token
// names a key that is not known. They outlive failed fetches for an hour. The pause between fetches doubles,
// up to a minute, so strangers cannot make us flood the URL. Safe to share between threads.
class Authenticator {
 public:
  // kMisconfigured if a configured key is wrong. `clock` must outlive it.
  static Result<std::unique_ptr<Authenticator>> Create(const AuthOptions& options, FetchUrl fetch,
                                                       const Clock& clock);
  ~Authenticator();

 private:
  friend class Login;
  using Instant = std::chrono::steady_clock::time_point;

  struct KeySource {
    bool will_answer_soon() const;

    JwksUri uri;
    std::string name;  // For messages: a URL may hold a secret.
    std::vector<Jwk> keys;
    std::optional<Time> fetched_at;  // Set while it has keys.
    Status failure;

    bool wanted = false;
    bool fetching = false;
    Duration pause{};
    Instant next_fetch;
    Alerts alerts;
    std::jthread thread;
  };

  Authenticator(TokenVerifier configured, FetchUrl fetch, const Clock& clock);

  // These require the lock.
  void Age(Time now);
  void Rebuild();
  std::optional<ApiError> MissingKeys() const;

  void Follow(KeySource& source, const std::stop_token& stop);

  const TokenVerifier configured_;
  const FetchUrl fetch_;
  const Clock& clock_;

  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::shared_ptr<const TokenVerifier> verifier_;
  uint64_t fetches_ended_ = 0;
  std::vector<std::function<void()>> waiting_;
  std::list<KeySource> sources_;
};

// One attempt to log in, which may have to wait for keys. One thread at a time.
class Login {
 public:
  static constexpr Duration kLongestWait = std::chrono::seconds(3);

  // `authorization` is as for TokenVerifier. `wake` may be called on any thread, even after destruction.
  Login(Authenticator& authenticator, std::string authorization, Time now, std::function<void()> wake)
      : authenticator_(authenticator),
        authorization_(std::move(authorization)),
        deadline_(now + kLongestWait),
        wake_(std::move(wake)) {}

  // Nothing while it waits: call again after a `wake`, or at deadline().
  std::optional<OrApiError<Token>> Poll(Time now);
  Time deadline() const { return deadline_; }

 private:
  std::optional<OrApiError<Token>> Try(Time now);

  Authenticator& authenticator_;
  const std::string authorization_;
  const Time deadline_;
  const std::function<void()> wake_;
  std::optional<uint64_t> waits_after_;  // So many fetches had ended when it last began to wait.
};

}  // namespace sakia
