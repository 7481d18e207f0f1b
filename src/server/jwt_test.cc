#include "server/jwt.h"

#include <array>

#include "base/bytes.h"
#include "base/testing.h"
#include "server/test_issuer.h"

namespace sakia {
namespace {

using ::testing::HasSubstr;

const Time kNow(std::chrono::seconds(100'000));
constexpr std::string_view kClaims = R"({"sub":"u","aud":"app","iat":100000,"exp":100600})";

TokenVerifier Trusting(std::vector<Jwk> keys) {
  return Must(TokenVerifier::Create({{"other", "app"}, std::move(keys)}));
}

// "user NAME", or the refusal's code and description.
std::string Verdict(const TokenVerifier& verifier, const std::string& jwt,
                    const std::string& scheme = "Token ") {
  const OrApiError<Token> result = verifier.Verify(scheme + jwt, kNow).outcome;
  if (const auto* token = std::get_if<Token>(&result)) return "user " + token->user_id;
  const auto& refusal = std::get<ApiError>(result);
  EXPECT_EQ(refusal.status, 401);
  return fmt::format("{} {}", refusal.code, refusal.description);
}

TEST(Jwt, VerifiesEveryAlgorithm) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"HS256", "oct", "s"},       {"HS384", "oct", "s"},    {"HS512", "oct", "s"},
      {"RS256", "RSA", "2048"},    {"RS384", "RSA", "2048"}, {"RS512", "RSA", "2048"},
      {"ES256", "EC", "P-256"},    {"ES384", "EC", "P-384"}, {"ES512", "EC", "P-521"},
      {"EdDSA", "OKP", "Ed25519"}, {"EdDSA", "OKP", "Ed448"}};
  for (const auto& [algorithm, type, variant] : cases) {
    SCOPED_TRACE(fmt::format("{} {}", algorithm, variant));
    Issuer issuer(type, variant);
    const std::string jwt = issuer.Jwt(algorithm, kClaims);
    EXPECT_EQ(Verdict(Trusting({issuer.jwk}), jwt), "user u");
    issuer.jwk.alg = algorithm;
    const TokenVerifier verifier = Trusting({issuer.jwk});
    EXPECT_EQ(Verdict(verifier, jwt, "Bearer "), "user u");

    const std::string message = jwt.substr(0, jwt.rfind('.') + 1);
    const std::string other = issuer.Jwt(algorithm, "{}");
    for (const std::string& forged :
         {message, message + "AAAA", message + other.substr(other.rfind('.') + 1)}) {
      EXPECT_THAT(Verdict(verifier, forged), HasSubstr("PSYNC_S2101 The token's signature is wrong"));
    }
  }
}

TEST(Jwt, ChecksClaims) {
  const Issuer issuer("oct", "secret");
  const TokenVerifier verifier = Trusting({issuer.jwk});
  // Each is added to good claims, where the last of a name counts.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("sub":42)", "user 42"},
      {R"("sub":9007199254740993)", "user 9007199254740993"},
      {R"("sub":{"a": 1})", R"(user {"a":1})"},
      {R"("aud":["x","app"],"parameters":{},"iss":1)", "user u"},
      {R"("aud":"x")", R"(S2105 The token's `aud` is "x")"},
      {R"("aud":[])", "S2105"},
      {R"("parameters":[])", "S2101 The token's `parameters`"},
      {R"("exp":99940.5)", "user u"},
      {R"("exp":99940)", "S2103"},
      {R"("exp":-1e999)", "S2103"},
      {R"("exp":"100600")", "S2101 The token needs an `exp`"},
      {R"("exp":186400)", "user u"},
      {R"("exp":186401)", "S2104"},
      {R"("exp":1e999)", "S2104"},
      {R"("iat":null)", "S2101 The token needs an `iat`"},
      {R"("iat":100060,"nbf":100060)", "user u"},
      {R"("iat":100061)", "S2101 The token's `iat` is in the future"},
      {R"("iat":100000000,"exp":100000600)", "S2101 The token's `iat` is in the future"},
      {R"("nbf":100061)", "S2101 The token is not valid yet"},
      {R"("nbf":"0")", "S2101 The token's `nbf`"}};
  for (const auto& [claim, verdict] : cases) {
    const std::string claims = fmt::format("{},{}}}", kClaims.substr(0, kClaims.size() - 1), claim);
    EXPECT_THAT(Verdict(verifier, issuer.Jwt("HS256", claims)), HasSubstr(verdict)) << claim;
  }
  EXPECT_THAT(Verdict(verifier, issuer.Jwt("HS256", R"({"iat":100000,"exp":100600})")),
              HasSubstr("no `sub`"));
  EXPECT_THAT(Verdict(verifier, issuer.Jwt("HS256", R"({"sub":"u","iat":100000,"exp":100600})")),
              HasSubstr("S2105"));
  EXPECT_THAT(Verdict(verifier, issuer.Jwt("HS256", "[]")), HasSubstr("S2101"));
}

TEST(Jwt, RefusesMalformedHeaders) {
  const Issuer issuer("oct", "secret");
  const TokenVerifier verifier = Trusting({issuer.jwk});
  const std::string jwt = issuer.Jwt("HS256", kClaims);
  for (const char* scheme : {"", "bearer ", "Basic ", "Bearer  "}) {
    EXPECT_THAT(Verdict(verifier, jwt, scheme), HasSubstr("S2106"));
  }
  for (const std::string& bad : std::vector<std::string>{
           "x", "..", "!.!.!", jwt + ".x", Base64Url(R"({"alg":"none"})") + '.' + Base64Url(kClaims) + '.',
           issuer.Jwt("PS256", kClaims), issuer.Jwt("HS256", kClaims, R"(,"crit":["b64"])")}) {
    EXPECT_THAT(Verdict(verifier, bad), HasSubstr("S2101")) << bad;
  }
}

TEST(Jwt, ChoosesKeysById) {
  Issuer named("oct", "one");
  named.jwk.kid = "a";
  named.jwk.alg = "HS256";
  const Issuer nameless("oct", "two");
  Issuer rsa("RSA", "2048");
  rsa.jwk.kid = "r";
  const TokenVerifier verifier = Trusting({named.jwk, Issuer("oct", "three").jwk, nameless.jwk, rsa.jwk});
  EXPECT_EQ(Verdict(verifier, named.Jwt("HS256", kClaims, R"(,"kid":"a")")), "user u");
  EXPECT_EQ(Verdict(verifier, nameless.Jwt("HS256", kClaims, R"(,"kid":"unknown")")), "user u");
  EXPECT_THAT(Verdict(verifier, named.Jwt("HS256", kClaims)), HasSubstr("signature is wrong"));
  EXPECT_THAT(Verdict(verifier, nameless.Jwt("HS256", kClaims, R"(,"kid":"a")")),
              HasSubstr("signature is wrong"));
  EXPECT_THAT(Verdict(verifier, named.Jwt("HS512", kClaims, R"(,"kid":"a")")), HasSubstr("is not for HS512"));
  EXPECT_THAT(Verdict(verifier, rsa.Jwt("RS256", kClaims)), HasSubstr("No key matches"));
  // A public key must never serve as a shared secret.
  const Issuer confused("oct", *FromBase64(rsa.jwk.n));
  EXPECT_THAT(Verdict(verifier, confused.Jwt("HS256", kClaims, R"(,"kid":"r")")),
              HasSubstr("is not for HS256"));
}

TEST(Jwt, SupabaseHasItsOwnAudienceAndLifetime) {
  const TokenVerifier verifier =
      Must(TokenVerifier::Create({.audiences = {"app"}, .supabase_secret = "plain"}));
  const auto jwt = [](int expires) {
    return Issuer("oct", "plain")
        .Jwt("HS256", fmt::format(R"({{"sub":"u","aud":"authenticated","iat":0,"exp":{}}})", expires));
  };
  EXPECT_EQ(Verdict(verifier, jwt(606'000)), "user u");
  EXPECT_THAT(Verdict(verifier, jwt(606'001)), HasSubstr("S2104"));
  EXPECT_THAT(Verdict(verifier, Issuer("oct", "plain").Jwt("HS256", kClaims)), HasSubstr("S2105"));
}

TEST(Jwt, RefusesBadKeys) {
  Jwk weak_exponent = Issuer("RSA", "2048").jwk;
  weak_exponent.e = "AQ";
  const std::vector<std::pair<Jwk, std::string>> cases = {
      {{.kty = "DSA"}, "`kty` must be"},
      {{.kty = "oct"}, "`k` is missing"},
      {{.kty = "oct", .k = "not base64!"}, "`k` is not base64url"},
      {{.kty = "oct", .alg = "RS256", .k = "AAAA"}, "`alg` does not suit"},
      {{.kty = "EC", .alg = "ES256", .crv = "P-384"}, "such as ES384"},
      {{.kty = "EC", .crv = "P-512"}, "`crv` must be"},
      {{.kty = "EC", .crv = "P-256", .x = "AQ", .y = "AQ"}, "not a point"},
      {{.kty = "OKP", .crv = "Ed25519", .x = "AQ"}, "not a point"},
      {Issuer("RSA", "1024").jwk, "has 1024 bits"},
      {weak_exponent, "not an RSA public key"}};
  for (const auto& [jwk, message] : cases) {
    EXPECT_THAT(std::string(TokenVerifier::Create({.keys = {jwk}}).status().message()), HasSubstr(message));
  }
}

TEST(Jwt, SignsWithTheFirstSecret) {
  const Jwk secret{.kty = "oct", .kid = "k\"", .alg = "HS384", .k = "c2VjcmV0"};
  const TokenVerifier verifier = Trusting({Issuer("EC", "P-256").jwk, secret});
  const std::string jwt =
      Must(verifier.Sign(Must(Json::Parse(R"({"sub":"u"})")), kNow, std::chrono::seconds(5)));
  const Token token = std::get<Token>(verifier.Verify("Token " + jwt, kNow).outcome);
  EXPECT_EQ(token.claims, R"({"sub":"u","iat":100000,"exp":100005,"aud":"other"})");
  EXPECT_EQ(token.expires, kNow + std::chrono::seconds(5));
  EXPECT_FALSE(Trusting({}).Sign(Must(Json::Parse("{}")), kNow, std::chrono::seconds(5)).ok());
}

}  // namespace
}  // namespace sakia
