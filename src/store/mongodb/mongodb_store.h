// A Store that many processes share, in the collections `sakia_*` of a database on a MongoDB replica set.
#pragma once

#include <memory>
#include <string>

#include "base/address_rules.h"
#include "store/shared_store.h"
#include "store/store.h"

namespace sakia {

struct MongoOptions {
  std::string uri;
  // Each overrides its part of `uri`, unless empty.
  std::string database;
  std::string user;
  std::string password;
  // Where Store::ReadInBulk reads chunks and parameter entries, by MongoDB's name for the mode.
  std::string bulk_read_preference = "primary";
  // For the hosts in `uri`. The driver finds the replica set's other members by itself.
  AddressRules address_rules;
};

// kMisconfigured: the URI is wrong, the login fails, a privilege is missing, the server is not part of a
//                 replica set, or the collections are in a newer format.
// kUnavailable:   try again later.
Result<std::unique_ptr<Store>> OpenMongoStore(const MongoOptions& address, const SharedStoreOptions& options);

// Drops Sakia's collections, and nothing else.
Status DeleteMongoStore(const MongoOptions& address);

}  // namespace sakia
