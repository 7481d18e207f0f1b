#include "server/jwt.h"

#include <algorithm>
#include <optional>

#include "base/bytes.h"
#include "base/json_writer.h"

namespace sakia {
namespace {

constexpr std::chrono::seconds kSupabaseLifetime{606'000};

ApiError Refuse(std::string description, std::string_view code = "PSYNC_S2101") {
  return {401, code, std::move(description)};
}

std::optional<Json> DecodeObject(std::string_view part) {
  const std::optional<std::string> text = FromBase64(part);
  if (!text) return std::nullopt;
  Result<Json> json = Json::Parse(*text);
  if (!json.ok() || json->kind != Json::Kind::kObject) return std::nullopt;
  return *std::move(json);
}

std::string_view StringOf(const Json* json) {
  return json && json->kind == Json::Kind::kString ? std::string_view(json->text) : std::string_view();
}

std::optional<double> NumberOf(const Json* json) {
  return json && json->kind == Json::Kind::kNumber ? std::optional(json->AsReal()) : std::nullopt;
}

// A token's own value, for a message.
std::string Shown(const Json* json) {
  if (!json) return "missing";
  std::string text = json->Dump();
  return text.size() <= 200 ? text : "too long to show";
}

bool HasAudience(const Json* claim, const std::vector<std::string>& accepted) {
  const auto is_accepted = [&](const Json& one) {
    return one.kind == Json::Kind::kString && std::ranges::find(accepted, one.text) != accepted.end();
  };
  if (!claim) return false;
  return claim->kind == Json::Kind::kArray ? std::ranges::any_of(claim->children, is_accepted)
                                           : is_accepted(*claim);
}

}  // namespace

std::vector<std::string_view> WarningsAbout(const AuthOptions& options) {
  std::vector<std::string_view> warnings;
  const bool has_own_keys =
      !options.keys.empty() || !std::ranges::all_of(options.jwks_uris, &JwksUri::is_supabase);
  if (!has_own_keys && options.jwks_uris.empty() && options.supabase_secret.empty()) {
    warnings.emplace_back(
        "client_auth has no keys, so every token is refused. Set client_auth.jwks_uri, or add one to "
        "client_auth.jwks.keys");
  }
  if (has_own_keys && options.audiences.empty()) {
    warnings.emplace_back("client_auth.audience is empty, so tokens are refused. List their `aud` there");
  }
  return warnings;
}

Result<TokenVerifier> TokenVerifier::Create(const AuthOptions& options) {
  TokenVerifier verifier;
  verifier.audiences_ = options.audiences;
  for (const Jwk& jwk : options.keys) {
    const std::string name = fmt::format("client_auth.jwks.keys[{}]", verifier.keys_.size());
    SAKIA_TRY(verifier.Trust(jwk, /*is_supabase=*/false).WithContext(name));
  }
  if (!options.supabase_secret.empty()) {
    SAKIA_TRY(verifier.Trust({.kty = "oct", .alg = "HS256", .k = Base64Url(options.supabase_secret)},
                             /*is_supabase=*/true));
  }
  return verifier;
}

Status TokenVerifier::Trust(const Jwk& jwk, bool is_supabase) {
  SAKIA_ASSIGN(SignatureKey key, SignatureKey::Import(jwk));
  keys_.push_back(is_supabase ? TrustedKey{jwk.kid, std::move(key), {"authenticated"}, kSupabaseLifetime}
                              : TrustedKey{jwk.kid, std::move(key), audiences_, kMaxLifetime});
  return {};
}

TokenVerifier::Verdict TokenVerifier::Verify(std::string_view authorization, Time now) const {
  if (!authorization.starts_with("Token ") && !authorization.starts_with("Bearer ")) {
    return {Refuse("Authentication required. Send the header `Authorization: Bearer JWT`.", "PSYNC_S2106")};
  }
  const std::string_view jwt = authorization.substr(authorization.find(' ') + 1);
  if (jwt.empty() || jwt.find(' ') != std::string_view::npos) {
    return {Refuse("Authentication required. Put one space between `Bearer` and the JWT.", "PSYNC_S2106")};
  }
  if (std::ranges::count(jwt, '.') != 2) return {Refuse("The token is not a JWT: it must have three parts.")};
  const size_t first_dot = jwt.find('.');
  const std::string_view message = jwt.substr(0, jwt.rfind('.'));
  const std::optional<Json> header = DecodeObject(message.substr(0, first_dot));
  const std::optional<std::string> signature = FromBase64(jwt.substr(message.size() + 1));
  if (!header || !signature) return {Refuse("The token is not a JWT: its header or signature is malformed.")};
  const std::string_view algorithm = StringOf(header->Find("alg"));
  if (!SignatureKey::IsSupported(algorithm)) {
    return {
        Refuse(fmt::format("The token's `alg` is {}. Sign with HS, RS or ES at 256, 384 or 512, or EdDSA.",
                           Shown(header->Find("alg"))))};
  }
  if (header->Find("crit")) return {Refuse("The token's header has `crit`, and no extension is supported.")};

  OrApiError<const TrustedKey*> signer = FindSigner(*header, message, *signature);
  // Some providers put a new key under an old id, so even a known id does not rule that out.
  if (auto* refusal = std::get_if<ApiError>(&signer))
    return {std::move(*refusal), !algorithm.starts_with("HS")};
  const std::optional<Json> claims = DecodeObject(message.substr(first_dot + 1));
  if (!claims) return {Refuse("The token is not a JWT: its payload is not a JSON object.")};
  return {CheckClaims(*claims, *std::get<const TrustedKey*>(signer), now)};
}

OrApiError<const TokenVerifier::TrustedKey*> TokenVerifier::FindSigner(const Json& header,
                                                                       std::string_view message,
                                                                       std::string_view signature) const {
  const std::string_view algorithm = StringOf(header.Find("alg"));

  // Keys with the token's id decide alone. Failing any, those without an id are tried.
  std::string_view id = StringOf(header.Find("kid"));
  if (std::ranges::find(keys_, id, &TrustedKey::id) == keys_.end()) id = {};
  bool found = false;
  bool allowed = false;
  for (const TrustedKey& trusted : keys_) {
    if (trusted.id != id) continue;
    if (trusted.key.Verify(algorithm, message, signature)) return &trusted;
    found = true;
    allowed = allowed || trusted.key.Allows(algorithm);
  }
  if (allowed) return Refuse("The token's signature is wrong. Check that client_auth has the signer's key.");
  if (found && !id.empty()) {
    return Refuse(fmt::format("The key with the token's `kid` is not for {}. Check its `alg`.", algorithm));
  }
  return Refuse(
      fmt::format("No key matches this {} token, whose `kid` is {}. Add it to client_auth.jwks.keys, or "
                  "serve it at client_auth.jwks_uri.",
                  algorithm, Shown(header.Find("kid"))));
}

OrApiError<Token> TokenVerifier::CheckClaims(const Json& claims, const TrustedKey& signer, Time now) {
  using Seconds = std::chrono::duration<double>;
  const Json* subject = claims.Find("sub");
  const std::optional<double> issued = NumberOf(claims.Find("iat"));
  const std::optional<double> expires = NumberOf(claims.Find("exp"));
  const std::optional<double> not_before = claims.Find("nbf") ? NumberOf(claims.Find("nbf")) : 0;
  const Json* parameters = claims.Find("parameters");
  if (!subject) return Refuse("The token has no `sub` claim.");
  if (!issued) return Refuse("The token needs an `iat` claim, in seconds since 1970.");
  if (!expires) return Refuse("The token needs an `exp` claim, in seconds since 1970.");
  if (!not_before) return Refuse("The token's `nbf` claim must be in seconds since 1970.");
  if (parameters && parameters->kind != Json::Kind::kObject) {
    return Refuse("The token's `parameters` claim must be an object.");
  }

  const double earliest = Seconds((now - kLeeway).time_since_epoch()).count();
  const double latest = Seconds((now + kLeeway).time_since_epoch()).count();
  if (*expires <= earliest) return Refuse("JWT has expired.", "PSYNC_S2103");
  if (*not_before > latest) return Refuse("The token is not valid yet: its `nbf` is in the future.");
  if (*issued > latest) {
    return Refuse("The token's `iat` is in the future. Check the issuer's clock, and that it is in seconds.");
  }
  if (Seconds(*expires - *issued) > signer.max_lifetime) {
    return Refuse(fmt::format("The token lives too long: `exp` must be at most {} seconds after `iat`.",
                              signer.max_lifetime.count()),
                  "PSYNC_S2104");
  }
  if (!HasAudience(claims.Find("aud"), signer.audiences)) {
    return Refuse(fmt::format("The token's `aud` is {}. It must be in client_auth.audience, or be "
                              "\"authenticated\" if a key of Supabase's signed it.",
                              Shown(claims.Find("aud"))),
                  "PSYNC_S2105");
  }
  return Token{UserIdOf(*subject), claims.Dump(), Time(std::chrono::round<Duration>(Seconds(*expires)))};
}

Result<std::string> TokenVerifier::Sign(Json claims, Time now, std::chrono::seconds lifetime) const {
  const auto add = [&](const char* name, Json::Kind kind, std::string text) {
    if (!claims.Find(name)) claims.children.push_back({kind, std::move(text), name});
  };
  const auto issued = std::chrono::floor<std::chrono::seconds>(now).time_since_epoch();
  add("iat", Json::Kind::kNumber, std::to_string(issued.count()));
  add("exp", Json::Kind::kNumber, std::to_string((issued + lifetime).count()));

  for (const TrustedKey& trusted : keys_) {
    for (const char* algorithm : {"HS256", "HS384", "HS512"}) {
      if (!trusted.key.Allows(algorithm)) continue;
      if (!trusted.audiences.empty()) add("aud", Json::Kind::kString, trusted.audiences.front());
      if (!claims.Find("aud")) {
        return Error(Code::kMisconfigured, "client_auth.audience is empty. List a name, such as [sakia]");
      }
      const std::string id = trusted.id.empty() ? "" : R"(,"kid":)" + JsonString(trusted.id);
      const std::string message = Base64Url(fmt::format(R"({{"alg":"{}","typ":"JWT"{}}})", algorithm, id)) +
                                  '.' + Base64Url(claims.Dump());
      return message + '.' + Base64Url(trusted.key.Sign(algorithm, message));
    }
  }
  return Error(Code::kMisconfigured,
               "there is no shared secret to sign with. Add {{kty: oct, alg: HS256, k: SECRET}} to "
               "client_auth.jwks.keys; `openssl rand -base64 32` makes a SECRET");
}

}  // namespace sakia
