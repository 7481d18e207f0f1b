// A MongoDB replica set as a Source. Its databases are schemas, and its collections tables.
#pragma once

#include <memory>

#include "mongodb/options.h"
#include "source/console.h"
#include "source/source.h"

namespace sakia {

struct MongoSourceOptions {
  enum class PostImages : uint8_t { kOff, kAutoConfigure, kReadOnly };

  MongoOptions address;
  PostImages post_images = PostImages::kOff;
};

// Both check the options, and do not connect yet. A call that is waiting on a dead link cannot be stopped
// before its timeout.
Result<std::unique_ptr<Source>> MakeMongoSource(const MongoSourceOptions& options);
Result<std::unique_ptr<SourceConsole>> MakeMongoConsole(const MongoSourceOptions& options);

}  // namespace sakia
