// Deletes a definition from the embedded store, a batch at a time.
#pragma once

#include <string>

#include "store/rocksdb/database.h"

namespace sakia::embedded {

// Heads and index entries go one by one, since each has an entry in its stream's op id order too. Chunks go
// as a range. One thread at a time.
class Purger {
 public:
  // As Store::PurgeDefinition.
  Result<bool> Purge(Database& database, StreamId stream, DefinitionId definition);

 private:
  // Where the last batch ended, so that the next need not step over all that has been deleted.
  DefinitionId definition_{};
  std::string resume_;
};

}  // namespace sakia::embedded
