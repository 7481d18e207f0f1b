// What replication needs of the server and of its user.
#pragma once

#include "mongodb/driver.h"
#include "source/mongodb/mongodb_source.h"

namespace sakia::mongodb {

// With the timeouts and wording of a source.
MongoOptions AsSource(MongoOptions address);

// kMisconfigured for a server that no statement can make ready.
Result<std::vector<Preparation::Step>> FindMissingSteps(Database& database,
                                                        MongoSourceOptions::PostImages post_images);

}  // namespace sakia::mongodb
