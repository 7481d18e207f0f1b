// The foreign keys that change rows. InnoDB applies them itself, so the binlog has only the change that set
// them off.
#pragma once

#include <map>

#include "source/mysql/connection.h"

namespace sakia::mysql {

class ForeignKeys {
 public:
  static Result<ForeignKeys> Read(Connection& connection);

  // Every way in which a change to some table may reach this one, through any number of others.
  std::vector<Cascade> CascadesInto(SourceTableId table) const;

 private:
  std::multimap<SourceTableId, Cascade> by_child_;
};

}  // namespace sakia::mysql
