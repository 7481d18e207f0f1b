// What replication needs of the server and of its user.
#pragma once

#include "source/mysql/connection.h"

namespace sakia::mysql {

Result<std::vector<Preparation::Step>> FindMissingSteps(Connection& connection, const std::string& database);

}  // namespace sakia::mysql
