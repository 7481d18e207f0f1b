#include "cli/config_auth.h"

#include <boost/url/parse.hpp>

namespace sakia {
namespace {

Jwk ReadKey(const ConfigSection& section) {
  // The later members are RFC 7517's, and have no effect.
  section.Expect({"kty", "kid", "alg", "k", "n", "e", "crv", "x", "y", "use", "key_ops", "ext", "x5c", "x5t",
                  "x5t#S256", "x5u"});
  const size_t earlier_errors = section.errors();
  Jwk jwk = Jwk::From([&](std::string_view key) { return section.String(key).value_or(""); });
  if (const Status status = SignatureKey::Import(jwk).status();
      !status.ok() && section.errors() == earlier_errors) {
    section.Fail("", fmt::format("cannot be used: {}", status.message()));
  }
  return jwk;
}

std::vector<JwksUri> ReadJwksUris(const ConfigSection& section) {
  std::vector<JwksUri> uris;
  for (std::string& text : section.Strings("jwks_uri")) {
    const auto url = boost::urls::parse_uri(text);
    if (!url || url->encoded_host().empty()) {
      section.Fail("jwks_uri", "is not like https://host/path (PSYNC_S3102)");
    } else if (url->scheme_id() != boost::urls::scheme::https &&
               url->scheme_id() != boost::urls::scheme::http) {
      section.Fail("jwks_uri", "must start with https:// or http:// (PSYNC_S3103)");
    }
    uris.push_back({std::move(text)});
  }
  return uris;
}

}  // namespace

AuthOptions ReadAuth(const ConfigSection& section, std::string_view source_host) {
  section.Expect({"audience", "jwks", "jwks_uri", "supabase", "supabase_jwt_secret", "jwks_reject_ip_ranges",
                  "block_local_jwks"});
  AuthOptions auth;
  auth.audiences = section.Strings("audience");
  const ConfigSection jwks = section.Map("jwks");
  jwks.Expect({"keys"});
  for (const ConfigSection& key : jwks.Maps("keys")) auth.keys.push_back(ReadKey(key));

  auth.jwks_uris = ReadJwksUris(section);
  auth.jwks_address_rules = section.RejectedRanges("jwks_reject_ip_ranges");
  if (section.Boolean("block_local_jwks").value_or(false)) {
    auth.jwks_address_rules.Reject("local");
    auth.jwks_address_rules.RejectIpv6();
  }

  if (section.Boolean("supabase").value_or(false)) {
    auth.supabase_secret = section.String("supabase_jwt_secret").value_or("");
    if (source_host.starts_with("db.") && source_host.ends_with(".supabase.co")) {
      auth.jwks_uris.push_back(
          {fmt::format("https://{}/auth/v1/.well-known/jwks.json", source_host.substr(3)),
           /*is_supabase=*/true});
    }
  } else if (section.Has("supabase_jwt_secret")) {
    section.Warn("supabase_jwt_secret", "is ignored unless `supabase` is true");
  }
  return auth;
}

}  // namespace sakia
