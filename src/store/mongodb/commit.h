// Records as MongoDB's write statements, for the session's open transaction.
#pragma once

#include <string>

#include "mongodb/driver.h"
#include "store/store.h"

namespace sakia::mongodb {

// Any number of statements of one kind, of which few are held at once.
class Writes {
 public:
  Writes(Session& session, Verb verb, std::string collection)
      : session_(session), verb_(verb), collection_(std::move(collection)) {}

  Status Add(const Document& statement);
  // Sends the rest. kCorrupt if an update found no document.
  Status Send();

 private:
  Session& session_;
  Verb verb_;
  std::string collection_;
  List statements_;
};

// All of `commit` but its stream's own document.
Status WriteCommit(Session& session, const Commit& commit);

// `edits` are those that apply.
Status WriteEdits(Session& session, std::span<const BucketEdit* const> edits);

}  // namespace sakia::mongodb
