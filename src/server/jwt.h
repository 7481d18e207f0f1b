// Clients' tokens.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/address_rules.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/status.h"
#include "server/api_error.h"
#include "server/jwk.h"

namespace sakia {

struct JwksUri {
  std::string url;
  bool is_supabase = false;  // Its keys sign Supabase's tokens, whose rules differ.
};

// The `client_auth` section of the service config.
struct AuthOptions {
  std::vector<std::string> audiences;
  std::vector<Jwk> keys;
  std::vector<JwksUri> jwks_uris;
  AddressRules jwks_address_rules;
  std::string supabase_secret;  // Plain text. Empty means none.
};

// What an operator should hear at start: why tokens that they expect to work will be refused.
std::vector<std::string_view> WarningsAbout(const AuthOptions& options);

// From a `sub` claim, which may be any JSON value.
inline std::string UserIdOf(const Json& subject) {
  return subject.kind == Json::Kind::kString ? subject.text : subject.Dump();
}

// A token that has passed every check.
struct Token {
  std::string user_id;  // `sub` if it is a string, else its compact JSON: 42 and "42" are one user.
  std::string claims;   // A JSON object.
  Time expires;         // May be just past, within the leeway.
};

// Its const members are safe to share between threads.
class TokenVerifier {
 public:
  static constexpr std::chrono::seconds kLeeway{60};
  static constexpr std::chrono::seconds kMaxLifetime{86'400};

  struct Verdict {
    OrApiError<Token> outcome;  // A refusal has status 401 and never quotes the token.
    bool another_key_may_fit = false;
  };

  // With the keys that `options` holds. kMisconfigured if one is wrong.
  static Result<TokenVerifier> Create(const AuthOptions& options);
  Status Trust(const Jwk& jwk, bool is_supabase);

  // `authorization` is "Token JWT" or "Bearer JWT".
  Verdict Verify(std::string_view authorization, Time now) const;

  // Signs `claims`, an object, with the first shared secret, adding `aud`, `iat` and `exp` where it lacks
  // them. kMisconfigured if there is no such key or no audience.
  Result<std::string> Sign(Json claims, Time now, std::chrono::seconds lifetime) const;

 private:
  struct TrustedKey {
    std::string id;
    SignatureKey key;
    std::vector<std::string> audiences;
    std::chrono::seconds max_lifetime;
  };

  OrApiError<const TrustedKey*> FindSigner(const Json& header, std::string_view message,
                                           std::string_view signature) const;
  static OrApiError<Token> CheckClaims(const Json& claims, const TrustedKey& signer, Time now);

  std::vector<std::string> audiences_;
  std::vector<TrustedKey> keys_;
};

}  // namespace sakia
