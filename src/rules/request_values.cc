#include "rules/request_values.h"

#include <algorithm>
#include <array>

namespace sakia::rules {
namespace {

struct Spelling {
  bool in_streams;
  std::string_view qualifier;
  std::string_view name;  // `parameter` takes a path into the part; the others give it whole.
  RequestPart part;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {true, "auth", "user_id", RequestPart::kUserId},
    {true, "auth", "parameters", RequestPart::kClaims},
    {true, "auth", "parameter", RequestPart::kClaims},
    {true, "connection", "parameters", RequestPart::kConnection},
    {true, "connection", "parameter", RequestPart::kConnection},
    {true, "subscription", "parameters", RequestPart::kSubscription},
    {true, "subscription", "parameter", RequestPart::kSubscription},
    {false, "request", "user_id", RequestPart::kUserId},
    {false, "request", "jwt", RequestPart::kClaims},
    {false, "request", "parameters", RequestPart::kConnection},
    {false, "request", "parameter", RequestPart::kConnection},
});

Expr Read(RequestPart part, const Syntax& syntax) {
  return Make(
      {.kind = Expression::Kind::kRequest, .span = syntax.span, .text = syntax.qualifier, .part = part});
}

Expr IntegerIfWhole(Expr value) {
  const Span span = value->span;
  return MakeOperation("integer if whole", {std::move(value)}, span);
}

}  // namespace

Result<Expr> BindRequestCall(const Syntax& call, std::vector<Expr> args, Dialect dialect) {
  const bool in_streams = dialect != Dialect::kBuckets;
  const auto* spelling = std::ranges::find_if(kSpellings, [&](const Spelling& known) {
    return known.in_streams == in_streams && known.qualifier == call.qualifier && known.name == call.name;
  });
  const bool takes_path = call.name == "parameter";
  if (spelling == kSpellings.end() || args.size() != (takes_path ? 1 : 0)) {
    return Status(Code::kInvalid,
                  in_streams ? "a stream reads the request by auth.user_id(), or by parameter('name') or "
                               "parameters() of auth, connection or subscription; write one of those"
                             : "bucket_definitions read the request by request.user_id(), request.jwt(), "
                               "request.parameters() or request.parameter('name'); write one of those");
  }
  Expr whole = Read(spelling->part, call);
  if (!takes_path) return whole;

  const bool older = dialect != Dialect::kEdition3;
  Expr value = MakeOperation(older ? "fixed ->>" : "->>", {std::move(whole), std::move(args[0])}, call.span);
  return older && spelling->part == RequestPart::kConnection ? IntegerIfWhole(std::move(value)) : value;
}

Expr BindRequestColumn(const Syntax& column) {
  const bool token = column.qualifier == "token_parameters";
  if (!token && column.qualifier != "user_parameters") return nullptr;
  if (token && column.name == "user_id") return Read(RequestPart::kUserId, column);

  std::vector<Expr> args = {Read(token ? RequestPart::kClaims : RequestPart::kConnection, column)};
  if (token) args.push_back(MakeLiteral(Value::Text("parameters")));
  args.push_back(MakeLiteral(Value::Text(column.name)));
  return IntegerIfWhole(MakeOperation("member", std::move(args), column.span));
}

}  // namespace sakia::rules
