// The YAML of a sync config, with its keys, types and options checked. The SQL is still text.
#pragma once

#include <vector>

#include "base/yaml.h"
#include "rules/plan.h"
#include "rules/program.h"
#include "rules/reporter.h"

namespace sakia::rules {

// Each Yaml below is a text scalar with SQL in it, and belongs to the tree that was read.
struct StreamEntry {
  Stream stream;
  TextPosition position;
  bool accepts_dangerous = false;
  std::vector<const Yaml*> with;  // Named by their keys.
  std::vector<const Yaml*> queries;
};

struct EventEntry {
  std::string name;
  std::vector<const Yaml*> payloads;
};

struct Document {
  Options options;
  std::vector<const Yaml*> with;
  std::vector<StreamEntry> streams;
  std::vector<EventEntry> events;
};

// Reports each problem and leaves out the part that has it, so that the rest can be checked too.
Document ReadDocument(const Yaml& root, Reporter& reporter);

}  // namespace sakia::rules
