#include "admin/source_routes.h"

#include <map>

#include "server/request_body.h"

namespace sakia {
namespace {

// The official API's bit for each.
int SqliteType(ValueType type) {
  if (type == ValueType::kBlob) return 1;
  if (type == ValueType::kInteger) return 4;
  return type == ValueType::kReal ? 8 : 2;
}

JsonText ColumnJson(const TableSchema::Column& column) {
  return JsonText::Object({{"name", column.name},
                           {"sqlite_type", SqliteType(column.value_type)},
                           {"internal_type", column.type},
                           {"type", column.type},
                           {"pg_type", column.type_name}});
}

Result<std::optional<std::string>> ArgumentText(const Json& argument) {
  if (argument.kind == Json::Kind::kNull) return std::nullopt;
  std::string text = argument.kind == Json::Kind::kString ? argument.text : argument.Dump();
  if (text.find('\0') != std::string::npos)
    return Error(Code::kInvalid, "`sql.args` may hold no NUL character");
  return text;
}

}  // namespace

Result<Reply> AnswerSchema(AdminContext& context, const AdminRequest& /*request*/) {
  SAKIA_ASSIGN(const std::vector<TableSchema> tables, context.console.Schema(context.stop.get_token()));
  std::map<std::string, std::vector<JsonText>> by_schema;
  for (const auto& [name, columns] : tables) {
    by_schema[name.schema].push_back(
        JsonText::Object({{"name", name.name}, {"columns", JsonText::List(columns, ColumnJson)}}));
  }
  const JsonText schemas = JsonText::List(by_schema, [](const auto& schema) {
    return JsonText::Object({{"name", schema.first}, {"tables", schema.second}});
  });
  const AdminOptions& options = context.options;
  const JsonText connection =
      JsonText::Object({{"id", options.source_id}, {"tag", options.source_tag}, {"schemas", schemas}});
  return DataReply(JsonText::Object({{"connections", std::vector{connection}},
                                     {"defaultConnectionTag", options.source_tag},
                                     {"defaultSchema", context.source.default_schema()}}));
}

Result<Reply> AnswerExecuteSql(AdminContext& context, const AdminRequest& request) {
  SAKIA_ASSIGN(const Json body, ParseObject(request.body));
  const Json* sql = body.Find("sql");
  const std::string query(sql ? sql->TextOf("query") : "");
  if (query.empty() || query.find('\0') != std::string::npos)
    return Error(Code::kInvalid, "`sql.query` must be a statement");
  std::vector<std::optional<std::string>> arguments;
  for (const Json& argument : sql->ItemsOf("args")) {
    SAKIA_ASSIGN(arguments.emplace_back(), ArgumentText(argument));
  }

  const Result<QueryResult> outcome =
      context.options.may_execute_sql
          ? context.console.Execute(query, arguments, context.stop.get_token())
          : Error(Code::kMisconfigured,
                  "SQL is turned off. To allow it, set `debug_api: true` on the source.");
  const QueryResult none;
  const QueryResult& result = outcome.ok() ? *outcome : none;
  return DataReply(
      JsonText::Object({{"success", outcome.ok()},
                        {"results", JsonText::Object({{"columns", result.columns}, {"rows", result.rows}})},
                        {"error", If(!outcome.ok(), outcome.status().message())}}));
}

}  // namespace sakia
