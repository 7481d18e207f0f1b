// Reads whole stores, the slow and obvious way. A failure fails the test.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/chunk.h"
#include "store/store.h"

namespace sakia {

struct OwnedOp {
  OpId id{};
  OpKind kind{};
  uint32_t checksum = 0;
  std::string row;  // "table id subkey"
  std::string data;

  friend bool operator==(const OwnedOp&, const OwnedOp&) = default;
};

// What a client makes of a bucket's ops.
struct BucketContent {
  void Apply(const OwnedOp& op);

  uint32_t checksum = 0;
  std::map<std::string, std::string> rows;

  friend bool operator==(const BucketContent&, const BucketContent&) = default;
};

std::vector<BucketId> AllBuckets(Store& store, StreamId stream);
// Hollow ones too. Checks that they leave no gap.
std::vector<Chunk> AllChunks(Store& store, const BucketId& bucket);
// Checks each chunk's totals, and the head's, against the ops.
std::vector<OwnedOp> AllOps(Store& store, const BucketId& bucket);
std::vector<std::string> ValuesUnder(Store& store, const LookupId& lookup, OpId through);
// In op id order.
std::vector<ParameterChange> AllParameters(Store& store, StreamId stream);

}  // namespace sakia
