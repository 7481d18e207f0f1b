// Compiles any text as a query of each dialect and, if it is one, evaluates it for a row and a request.
#include <array>
#include <map>

#include "base/json_writer.h"
#include "rules/resolver.h"
#include "rules/row_evaluator.h"

namespace sakia::rules {
namespace {

// Every lookup finds what the one row put in its index.
class Entries final : public LookupReader {
 public:
  Status Read(DefinitionIndex index, std::span<const std::string> lookups, const Visit& visit) override {
    for (size_t i = 0; i < lookups.size(); ++i) {
      for (const std::string& entry : by_index[index]) SAKIA_TRY(visit(i, entry));
    }
    return {};
  }

  std::map<DefinitionIndex, std::vector<std::string>> by_index;
};

void Run(const std::string& config) {
  const std::array<std::string, 5> columns = {"id", "a", "b", "list", "data"};
  const std::array row = {Value::Text("r1"), Value::Integer(INT64_MIN), Value::Real(2.5),
                          Value::Text(R"([1,"é",{"a":[null,1e99]}])"), Value::Blob("\1\2\xff")};
  const std::vector<KnownTable> known = {{{"public", "t"}, {columns.begin(), columns.end()}}};
  std::vector<Diagnostic> diagnostics;
  const std::shared_ptr<const Plan> plan = Plan::Compile(config, "public", diagnostics, &known);
  if (!plan) return;

  Entries entries;
  for (const TableName& table : plan->NamedTables()) {
    RowEvaluator evaluator(*plan, plan->DefinitionsReading(table), table, columns);
    Arena arena;
    std::vector<RowOutput> outputs;
    std::ignore = evaluator.Evaluate(row, arena, outputs);
    for (const RowOutput& output : outputs) {
      SAKIA_CHECK(output.key.starts_with('[') && !output.data.empty());
      if (plan->definitions()[output.definition].kind == Definition::Kind::kIndex)
        entries.by_index[output.definition].emplace_back(output.data);
    }
  }
  const std::string values = R"({"a":1,"b":"x","list":[1,"2",[3]],"parameters":{"a":1}})";
  std::ignore = Resolver(*plan, {"ann", values, values, true, {{"s", values}}}, {100, 100}, entries).Start();
}

}  // namespace
}  // namespace sakia::rules

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string query = sakia::JsonString({reinterpret_cast<const char*>(data), size});
  for (const int edition : {2, 3})
    sakia::rules::Run(
        fmt::format("{{config: {{edition: {}}}, streams: {{s: {{query: {}}}}}}}", edition, query));
  sakia::rules::Run(fmt::format("bucket_definitions: {{s: {{data: [{}]}}}}", query));
  sakia::rules::Run(fmt::format(
      "bucket_definitions: {{s: {{parameters: {}, data: [SELECT * FROM t WHERE a = bucket.a]}}}}", query));
  return 0;
}
