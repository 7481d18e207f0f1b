// The YAML of a sync config, with its keys, types and options checked. The SQL is still text.
#pragma once

#include <vector>

#include "base/yaml.h"
#include "rules/dialect.h"
#include "rules/plan.h"
#include "rules/program.h"
#include "rules/reporter.h"

namespace sakia::rules {

// Each Yaml below is a text scalar with SQL in it, and belongs to the tree that was read.
struct StreamEntry {
  Dialect dialect = Dialect::kEdition3;
  Stream stream;
  TextPosition position;
  bool has_priority = false;
  bool accepts_dangerous = false;
  std::vector<const Yaml*> with;        // Named by their keys.
  std::vector<const Yaml*> parameters;  // Of a bucket definition,
  std::vector<const Yaml*> queries;     // whose `data` these are.
};

struct EventEntry {
  std::string name;
  std::vector<const Yaml*> payloads;
};

struct Document {
  Options options;
  std::vector<const Yaml*> with;
  std::vector<StreamEntry> streams;  // With the bucket definitions, in file order.
  std::vector<EventEntry> events;
};

// Reports each problem and leaves out the part that has it, so that the rest can be checked too.
Document ReadDocument(const Yaml& root, Reporter& reporter);

}  // namespace sakia::rules
