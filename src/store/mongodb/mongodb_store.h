// A Store that many processes share, in the collections `sakia_*` of a database on a MongoDB replica set.
#pragma once

#include <memory>

#include "mongodb/options.h"
#include "store/shared_store.h"
#include "store/store.h"

namespace sakia {

// kMisconfigured: the URI is wrong, the login fails, a privilege is missing, the server is not part of a
//                 replica set, or the collections are in a newer format.
// kUnavailable:   try again later.
Result<std::unique_ptr<Store>> OpenMongoStore(const MongoOptions& address, const SharedStoreOptions& options);

// Drops Sakia's collections, and nothing else.
Status DeleteMongoStore(const MongoOptions& address);

}  // namespace sakia
