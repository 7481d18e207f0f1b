// Deletes the objects that no chunk names. No step rests on a clock.
//
// A writer may be paused for any time between an upload and its commit, so an object is garbage only once
// that commit can no longer land. An append cannot once the stream's checkpoint has passed it, since ops are
// committed in order. An edit cannot once the bucket has reached its version.
//
// Nothing waits for readers. One that finds an object gone opens a new snapshot, in which compaction's chunks
// stand in its place.
#pragma once

#include "store/s3/object_store.h"
#include "store/store.h"

namespace sakia::s3 {

// As Store::CollectGarbage. `store` is the one under the layer.
Status Collect(Store& store, ObjectStore& objects, StreamId stream, uint64_t& deleted);

// Deletes some of a definition's objects and notes. True once nothing is left.
Result<bool> Purge(ObjectStore& objects, DefinitionId definition);

}  // namespace sakia::s3
