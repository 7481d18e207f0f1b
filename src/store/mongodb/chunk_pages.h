// Snapshot::Chunks for MongoDB, whose queries can stop at a number of documents but not at a number of bytes.
#pragma once

#include "mongodb/driver.h"
#include "store/store.h"

namespace sakia::mongodb {

Result<std::vector<std::vector<Chunk>>> ReadChunks(Session& session, std::span<const ChunkRange> ranges,
                                                   size_t max_bytes, bool bulk);

}  // namespace sakia::mongodb
