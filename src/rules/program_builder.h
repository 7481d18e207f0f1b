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

  std::unique_ptr<const Program> Finish() && { return std::move(program_); }

 private:
  DefinitionIndex Define(Definition::Kind kind, std::vector<Output> outputs, const std::string& label);

  std::unique_ptr<Program> program_;
  std::map<Digest, DefinitionIndex> by_fingerprint_;
};

}  // namespace sakia::rules
