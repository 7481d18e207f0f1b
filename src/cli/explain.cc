#include "cli/explain.h"

#include "admin/explanation.h"

namespace sakia {

// The body that a client would send, with two more members.
Result<std::string> EncodeExplain(const ClientOptions& options, bool all) {
  SAKIA_ASSIGN(const Json claims, ClaimsOf(options.identity));
  SAKIA_ASSIGN(const std::string fields, RequestFields(options));
  return fmt::format(R"({{"explain":{{"claims":{},"all":{},{}}}}})", claims.Dump(), all, fields);
}

Status RunExplain(Store& store, const ServiceConfig& config, const Json& arguments, const Listener& tell) {
  SAKIA_ASSIGN(const auto source, config.source.Open());
  SAKIA_ASSIGN(const std::vector<std::string> lines,
               Explain(store, arguments, source->default_schema(), config.limits));
  for (const std::string& line : lines) tell(Say::kResult, line);
  return {};
}

}  // namespace sakia
