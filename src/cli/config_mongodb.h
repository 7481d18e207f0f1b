// The keys that a MongoDB source and a MongoDB storage share.
#pragma once

#include "cli/config_section.h"
#include "mongodb/options.h"

namespace sakia {

inline MongoOptions ReadMongoOptions(const ConfigSection& section) {
  if (!section.Has("uri")) section.Fail("", "needs a `uri`, such as mongodb://host:27017/database");
  const auto text = [&](std::string_view key) { return section.String(key).value_or(""); };
  return {.uri = text("uri"),
          .database = text("database"),
          .user = text("username"),
          .password = text("password"),
          .address_rules = section.RejectedRanges("reject_ip_ranges")};
}

}  // namespace sakia
