#include "rules/testing.h"

#include <fmt/format.h>

#include <sstream>
#include <stdexcept>

#include "base/json.h"
#include "base/json_writer.h"
#include "rules/row_evaluator.h"

namespace sakia::rules {
namespace {

template <typename T>
T Unwrap(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

std::string OneStream(int edition, std::string_view query) {
  return fmt::format("config: {{edition: {}}}\nstreams:\n  s:\n    auto_subscribe: true\n    query: {}\n",
                     edition, JsonString(query));
}

Value ValueOf(const Json& json, Arena& arena) {
  switch (json.kind) {
    case Json::Kind::kNull:
      return {};
    case Json::Kind::kFalse:
    case Json::Kind::kTrue:
      return Value::Integer(json.kind == Json::Kind::kTrue ? 1 : 0);
    case Json::Kind::kNumber:
      return json.AsInteger() ? Value::Integer(*json.AsInteger()) : Value::Real(json.AsReal());
    case Json::Kind::kString:
      return Value::Text(json.text);
    default:
      return Value::Text(arena.Copy(json.Dump()));
  }
}

}  // namespace

std::string Edition3(std::string_view query) { return OneStream(3, query); }
std::string Edition2(std::string_view query) { return OneStream(2, query); }

std::string Buckets(const std::vector<std::string>& parameters, std::string_view data) {
  std::string config = fmt::format("bucket_definitions:\n  s:\n    data: [{}]\n", JsonString(data));
  if (!parameters.empty()) config += "    parameters:\n";
  for (const std::string& query : parameters) config += fmt::format("      - {}\n", JsonString(query));
  return config;
}

Request RequestWith(std::string_view claims, std::string_view parameters) {
  const Json parsed = Unwrap(Json::Parse(claims));
  const Json* subject = parsed.Find("sub");
  return {subject ? subject->text : "ann", std::string(claims), std::string(parameters)};
}

Sandbox::Sandbox(std::string_view config) : plan_(Unwrap(CompilePlan(config, "public", "config"))) {}

Status Sandbox::Insert(std::string_view rows) {
  Status first;
  std::istringstream in{std::string(rows)};
  for (std::string table, json; in >> table && std::getline(in, json);) {
    const Status status = InsertRow({"public", table}, json);
    if (first.ok()) first = status;
  }
  return first;
}

Status Sandbox::InsertRow(const TableName& table, std::string_view json) {
  const Json row = Unwrap(Json::Parse(json));
  Arena arena;
  std::vector<std::string> columns;
  std::vector<Value> values;
  for (const Json& column : row.children) {
    if (!plan_->ReadsColumn(table, column.key)) continue;
    columns.push_back(column.key);
    values.push_back(ValueOf(column, arena));
  }
  RowEvaluator evaluator(*plan_, plan_->DefinitionsReading(table), table, columns);
  std::vector<RowOutput> outputs;
  Status status = evaluator.Evaluate(values, arena, outputs);
  for (const RowOutput& output : outputs) {
    const Place place(output.definition, output.key);
    if (plan_->definitions()[output.definition].kind == Definition::Kind::kIndex) {
      entries_[place].emplace_back(output.data);
    } else {
      buckets_[place].emplace_back(fmt::format("{}:{}", output.table, output.id), output.data);
    }
  }
  return status;
}

Status Sandbox::Read(DefinitionIndex index, std::span<const std::string> lookups, const Visit& visit) {
  lookups_ += lookups.size();
  for (size_t i = 0; i < lookups.size(); ++i) {
    for (const std::string& entry : entries_[{index, lookups[i]}]) SAKIA_TRY(visit(i, entry));
  }
  return {};
}

Result<Resolution> Sandbox::Resolve(const Request& request, const Limits& limits) {
  return Resolver(*plan_, request, limits, *this).Start();
}

std::set<std::pair<std::string, std::string>> Sandbox::Rows(const Request& request) {
  std::set<std::pair<std::string, std::string>> rows;
  const Resolution resolution = Unwrap(Resolve(request));
  for (const ResolvedBucket& bucket : resolution.buckets) {
    const auto& held = buckets_[{bucket.definition, bucket.key}];
    rows.insert(held.begin(), held.end());
  }
  return rows;
}

std::string Sandbox::Ids(const Request& request) {
  std::set<std::string> ids;
  for (const auto& [id, json] : Rows(request)) ids.insert(id);
  return fmt::format("{}", fmt::join(ids, " "));
}

}  // namespace sakia::rules
