// How to reach a MongoDB database.
#pragma once

#include <string>

#include "base/address_rules.h"
#include "base/clock.h"

namespace sakia {

struct MongoOptions {
  std::string uri;
  // Each overrides its part of `uri`, unless empty.
  std::string database;
  std::string user;
  std::string password;
  // Where bulk reads go, by MongoDB's name for the mode.
  std::string bulk_read_preference = "primary";
  // For the hosts in `uri`. The driver finds the replica set's other members by itself.
  AddressRules address_rules;
  // Unless `uri` sets them. The first is long enough for an election.
  Duration connect_timeout = std::chrono::seconds(12);
  Duration reply_timeout = std::chrono::seconds(60);

  // For messages: what the database is to us, and the roles that its user needs.
  std::string purpose = "storage";
  std::string roles = "the readWrite role on that database";
};

}  // namespace sakia
