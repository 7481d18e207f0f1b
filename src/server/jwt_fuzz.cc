// Verifies any text as a token. Then takes its first two lines as a header and claims, and signs them, so
// that the checks behind the signature are reached; and imports it as a key.
#include "base/bytes.h"
#include "server/jwt.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sakia;
  static const Jwk kSecret{.kty = "oct", .k = "c2VjcmV0"};
  static const TokenVerifier kVerifier = *TokenVerifier::Create(
      {.audiences = {"app"},
       .keys = {kSecret, {.kty = "OKP", .kid = "e", .crv = "Ed25519", .x = std::string(43, 'A')}}});
  const Time now(std::chrono::seconds(100));
  const std::string text(reinterpret_cast<const char*>(data), size);
  SAKIA_CHECK(std::holds_alternative<ApiError>(kVerifier.Verify(text, now).outcome));

  const size_t cut = std::min(text.find('\n'), size);
  const std::string message = Base64Url(text.substr(0, cut)) + '.' + Base64Url(text.substr(cut));
  const std::string signature = SignatureKey::Import(kSecret)->Sign("HS256", message);
  const auto verdict = kVerifier.Verify(fmt::format("Token {}.{}", message, Base64Url(signature)), now);
  if (const auto* token = std::get_if<Token>(&verdict.outcome)) {
    SAKIA_CHECK(token->expires >= now - TokenVerifier::kLeeway);
    SAKIA_CHECK(token->expires <= now + TokenVerifier::kLeeway + TokenVerifier::kMaxLifetime);
    SAKIA_CHECK(Json::Parse(token->claims).ok());
  }

  if (const Result<Json> json = Json::Parse(text); json.ok()) {
    const Result<SignatureKey> key = SignatureKey::Import(
        Jwk::From([&](std::string_view name) { return std::string(json->TextOf(name)); }));
    if (key.ok()) key->Verify(json->TextOf("alg"), message, signature);
  }
  return 0;
}
