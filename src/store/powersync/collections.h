// One stream's parameter entries in the PowerSync Service's collections.
#pragma once

#include "mongodb/driver.h"
#include "store/parameter_indexes.h"

namespace sakia::mongodb {

enum class Layout : uint8_t {
  kShared,    // All streams are in `bucket_parameters`, told apart by `key.g`.
  kPerIndex,  // Each index has a collection, `parameter_index_STREAM_INDEX`.
};

// The newest document of `sync_rules` that matches. Empty if there is none.
Result<Document> ReadStream(Database& database, const Document& filter);

std::unique_ptr<ParameterIndexes> OpenCollections(Database& database, StreamId stream, Layout layout,
                                                  bool dry_run);

}  // namespace sakia::mongodb
