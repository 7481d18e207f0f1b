#include "cli/explain.h"

#include "admin/explanation.h"
#include "server/request_body.h"
#include "source/postgres/postgres_source.h"

namespace sakia {

// The body that a client would send, with two more members.
Result<std::string> EncodeExplain(const ClientOptions& options, bool all) {
  SAKIA_ASSIGN(const Json claims, ClaimsOf(options.identity));
  SAKIA_ASSIGN(const std::string fields, RequestFields(options));
  return fmt::format(R"({{"explain":{{"claims":{},"all":{},{}}}}})", claims.Dump(), all, fields);
}

Status RunExplain(Store& store, const ServiceConfig& config, const Json& arguments, const Listener& tell) {
  constexpr size_t kUsuallyListed = 10;
  SAKIA_ASSIGN(SyncRequest request, ParseSyncRequest(arguments.Dump()));
  const Json* claims = arguments.Find("claims");
  const Json* all = arguments.Find("all");
  if (!claims || !claims->Find("sub") || !all) return Error(Code::kInvalid, "the command is malformed");
  request.rules.user_id = UserIdOf(*claims->Find("sub"));
  request.rules.claims = claims->Dump();

  SAKIA_ASSIGN(const std::vector<std::string> lines,
               Explain(store, request.rules,
                       {MakePostgresSource(config.postgres)->default_schema(), config.limits,
                        all->kind == Json::Kind::kTrue ? SIZE_MAX : kUsuallyListed}));
  for (const std::string& line : lines) tell(Say::kResult, line);
  return {};
}

}  // namespace sakia
