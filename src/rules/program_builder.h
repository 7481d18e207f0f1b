// Planned branches -> a program, in which all that can be shared is.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "rules/chain.h"
#include "rules/program.h"

namespace sakia::rules {

class ProgramBuilder {
 public:
  explicit ProgramBuilder(const Options& options);

  // Branches with the same route share a definition. So do, across streams, definitions with the same
  // outputs, and equal lookups share an index. Returns how many bucket definitions the stream has.
  size_t AddStream(Stream stream, std::vector<PlannedBranch> branches);

  // An entry of bucket_definitions: one definition, and the routes to it. All have keys in the same order.
  void AddBuckets(Stream stream, std::vector<Route> routes, std::vector<Output> outputs);

  void NoteQuery(const std::string& client_table, std::string sql) {
    program_->queries_by_client_table[client_table].push_back(std::move(sql));
  }

  std::unique_ptr<const Program> Finish() && { return std::move(program_); }

 private:
  void StartStream(Stream stream);
  // To the latest stream.
  DefinitionIndex AddRoutes(std::vector<Route> routes, std::vector<Output> outputs);
  DefinitionIndex Define(Definition::Kind kind, std::vector<Output> outputs);

  std::unique_ptr<Program> program_;
  std::map<Digest, DefinitionIndex> by_fingerprint_;
};

}  // namespace sakia::rules
