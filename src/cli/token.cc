#include "cli/token.h"

#include "base/clock.h"

namespace sakia {

Result<Json> ClaimsOf(const TokenOptions& options) {
  SAKIA_ASSIGN(Json claims, ParseObjectFlag("--claims", options.claims));
  if (!options.subject.empty() || !claims.Find("sub")) {
    std::erase_if(claims.children, [](const Json& claim) { return claim.key == "sub"; });
    claims.children.push_back(
        {Json::Kind::kString, options.subject.empty() ? "dev" : options.subject, "sub"});
  }
  return claims;
}

Result<std::string> MakeToken(const AuthOptions& auth, const TokenOptions& options) {
  SAKIA_ASSIGN(Json claims, ClaimsOf(options));
  SAKIA_ASSIGN(const TokenVerifier verifier, TokenVerifier::Create(auth));
  return verifier.Sign(std::move(claims), SystemClock().Now(), options.lifetime);
}

Result<Json> ParseObjectFlag(std::string_view flag, std::string_view text) {
  Result<Json> json = Json::Parse(text);
  if (json.ok() && json->kind == Json::Kind::kObject) return json;
  return Error(Code::kInvalid, R"({} needs a JSON object, quoted for the shell like '{{"name":"value"}}')",
               flag);
}

}  // namespace sakia
