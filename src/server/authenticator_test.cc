#include "server/authenticator.h"

#include <atomic>
#include <future>
#include <semaphore>

#include "base/testing.h"
#include "server/test_issuer.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using ::testing::StartsWith;

class AuthenticatorTest : public ::testing::Test {
 protected:
  AuthenticatorTest() {
    old_.jwk.kid = "old";
    new_.jwk.kid = "new";
  }

  void Publish(const Result<std::string>& body) {
    const std::scoped_lock lock(mutex_);
    body_ = body;
  }

  void Publish(const Issuer& issuer) {
    Publish(fmt::format(R"({{"keys":[{{"kty":"OKP","crv":"Ed25519","kid":"{}","x":"{}"}}]}})", issuer.jwk.kid,
                        issuer.jwk.x));
  }

  std::string TokenOf(const Issuer& issuer) {
    const int64_t now = clock_.Now().time_since_epoch() / 1s;
    return "Token " + issuer.Jwt("EdDSA",
                                 fmt::format(R"({{"sub":"u","aud":"app","iat":{},"exp":{}}})", now, now + 60),
                                 fmt::format(R"(,"kid":"{}")", issuer.jwk.kid));
  }

  // "in", or the refusal's code.
  std::string LogIn(const Issuer& issuer) {
    const auto woken = std::make_shared<std::counting_semaphore<>>(0);
    Login login(*authenticator_, TokenOf(issuer), clock_.Now(), [woken] { woken->release(); });
    for (;; woken->acquire()) {
      const std::optional<OrApiError<Token>> outcome = login.Poll(clock_.Now());
      if (outcome)
        return std::holds_alternative<Token>(*outcome) ? "in"
                                                       : std::string(std::get<ApiError>(*outcome).code);
    }
  }

  Issuer old_{"OKP", "Ed25519"};
  Issuer new_{"OKP", "Ed25519"};
  const Issuer unknown_{"OKP", "Ed25519"};
  ManualClock clock_;
  std::mutex mutex_;
  Result<std::string> body_ = std::string();
  std::atomic<int> fetches_ = 0;
  std::unique_ptr<Authenticator> authenticator_ = Must(Authenticator::Create(
      {.audiences = {"app"}, .jwks_uris = {{"https://keys.invalid"}}},
      [this](const std::string& /*url*/, const std::stop_token& /*stop*/) {
        const std::scoped_lock lock(mutex_);
        ++fetches_;
        return body_;
      },
      clock_));
};

TEST_F(AuthenticatorTest, FetchesOnceAndAgainForAnUnknownKey) {
  Publish(old_);
  for (int times = 0; times < 3; ++times) EXPECT_EQ(LogIn(old_), "in");
  EXPECT_EQ(fetches_, 1);
  Publish(new_);
  EXPECT_EQ(LogIn(new_), "in");
  EXPECT_EQ(LogIn(old_), "PSYNC_S2101");
}

TEST_F(AuthenticatorTest, DropsAWithdrawnKeyOnceItsCopyIsStale) {
  Publish(old_);
  EXPECT_EQ(LogIn(old_), "in");
  Publish(new_);
  clock_.Advance(5min);
  EXPECT_EQ(LogIn(old_), "in");  // Nobody waits for a refresh.
  while (LogIn(old_) == "in") std::this_thread::sleep_for(1ms);
  EXPECT_EQ(LogIn(new_), "in");
}

TEST_F(AuthenticatorTest, KeysOutliveFailedFetchesForAnHour) {
  Publish(old_);
  EXPECT_EQ(LogIn(old_), "in");
  Publish(Error(Code::kUnavailable, "down"));
  clock_.Advance(59min);
  for (; fetches_ < 3; std::this_thread::sleep_for(1ms)) EXPECT_EQ(LogIn(old_), "in");
  clock_.Advance(1min);
  EXPECT_EQ(LogIn(old_), "PSYNC_S2204");
  Publish(old_);
  while (LogIn(old_) != "in") std::this_thread::sleep_for(1ms);
}

TEST_F(AuthenticatorTest, ALoginGivesUpOnAFetchThatHangs) {
  const std::scoped_lock hang(mutex_);
  Login login(*authenticator_, TokenOf(old_), clock_.Now(), [] {});
  EXPECT_FALSE(login.Poll(clock_.Now()));
  const std::optional<OrApiError<Token>> outcome = login.Poll(login.deadline());
  EXPECT_THAT(std::string(std::get<ApiError>(outcome.value_or(Token())).code), StartsWith("PSYNC_S2204"));
}

TEST_F(AuthenticatorTest, ACrowdOfUnknownKeysSharesAFetch) {
  Publish(old_);
  EXPECT_EQ(LogIn(old_), "in");
  const std::string token = TokenOf(unknown_);
  {
    const std::scoped_lock hang(mutex_);
    for (int stranger = 0; stranger < 1000; ++stranger)
      EXPECT_FALSE(Login(*authenticator_, token, clock_.Now(), [] {}).Poll(clock_.Now()));
  }
  EXPECT_EQ(LogIn(unknown_), "PSYNC_S2101");
  EXPECT_LE(fetches_, 4);
}

}  // namespace
}  // namespace sakia
