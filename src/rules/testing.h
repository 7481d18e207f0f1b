// Replication and a client in miniature, for the tests of this folder.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rules/plan.h"
#include "rules/resolver.h"

namespace sakia::rules {

// Sync configs with one default stream or bucket definition, called `s`.
std::string Edition3(std::string_view query);
std::string Edition2(std::string_view query);
std::string Buckets(const std::vector<std::string>& parameters, std::string_view data);

// A request by the user that the claim `sub` names, or else by "ann".
Request RequestWith(std::string_view claims, std::string_view parameters = "{}");

class Sandbox final : public LookupReader {
 public:
  // Throws if `config` has an error.
  explicit Sandbox(std::string_view config);

  const Plan& plan() const { return *plan_; }

  // Replicates each line of `rows`, such as `todos {"id": 1}`. An array or object stands for its JSON text.
  // Returns the first error of evaluation.
  Status Insert(std::string_view rows);

  Result<Resolution> Resolve(const Request& request, const Limits& limits = {});

  // What the client ends up with, as "table:id" and the row's JSON.
  std::set<std::pair<std::string, std::string>> Rows(const Request& request);
  // Their "table:id"s, ascending, distinct and between spaces.
  std::string Ids(const Request& request);

  // How many lookups have been read.
  size_t lookups() const { return lookups_; }
  Status Read(DefinitionIndex index, std::span<const std::string> lookups, const Visit& visit) override;

 private:
  using Place = std::pair<DefinitionIndex, std::string>;

  Status InsertRow(const TableName& table, std::string_view json);

  std::shared_ptr<const Plan> plan_;
  std::map<Place, std::vector<std::pair<std::string, std::string>>> buckets_;
  std::map<Place, std::vector<std::string>> entries_;
  size_t lookups_ = 0;
};

}  // namespace sakia::rules
