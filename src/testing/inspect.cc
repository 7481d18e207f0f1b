#include "testing/inspect.h"

#include <algorithm>

#include "base/testing.h"

namespace sakia {

void BucketContent::Apply(const OwnedOp& op) {
  if (op.kind == OpKind::kClear) *this = {};
  if (op.kind == OpKind::kPut) rows[op.row] = op.data;
  if (op.kind == OpKind::kRemove) rows.erase(op.row);
  checksum += op.checksum;
}

std::vector<BucketId> AllBuckets(Store& store, StreamId stream) {
  std::vector<BucketId> buckets;
  for (const BucketChange& change : Must(Must(store.Read())->ChangedBuckets(stream, kNoOp, SIZE_MAX))) {
    buckets.push_back(change.bucket);
  }
  return buckets;
}

std::vector<Chunk> AllChunks(Store& store, const BucketId& bucket) {
  const auto snapshot = Must(store.Read());
  std::vector<Chunk> chunks;
  for (ChunkRange range{bucket, kNoOp, kLastOp};; range.after = chunks.back().last_op) {
    const std::vector<Chunk> next = Must(snapshot->Chunks({&range, 1}, 1)).at(0);
    if (next.empty()) return chunks;
    EXPECT_EQ(next[0].after, range.after);
    chunks.push_back(next[0]);
  }
}

std::vector<OwnedOp> AllOps(Store& store, const BucketId& bucket) {
  std::vector<OwnedOp> ops;
  BucketTotals totals;
  ChunkReader reader;
  for (const Chunk& chunk : AllChunks(store, bucket)) {
    Must(reader.Open(chunk));
    Must(reader.LoadRows());
    if (reader.ops()[0].kind == OpKind::kClear) totals.ops = reader.before().ops;
    EXPECT_EQ(reader.before(), totals);
    EXPECT_EQ(chunk.hollow,
              std::ranges::count(reader.ops(), OpKind::kMove, &Op::kind) == std::ssize(reader.ops()));
    for (const Op& op : reader.ops()) {
      totals.Add(op);
      ops.push_back({op.id, op.kind, op.checksum,
                     fmt::format("{} {} {}", op.row.table, op.row.id, op.row.subkey), std::string(op.data)});
    }
  }
  const BucketHead head = Must(Must(store.Read())->Heads({&bucket, 1})).at(0);
  EXPECT_EQ(totals, (BucketTotals{head.last_op, head.checksum, head.ops}));
  return ops;
}

std::vector<std::string> ValuesUnder(Store& store, const LookupId& lookup, OpId through) {
  const auto rows =
      Must(Must(store.Read())->Lookups(std::array{LookupQuery{lookup}}, through, SIZE_MAX)).at(0);
  EXPECT_TRUE(std::ranges::is_sorted(rows, {}, &LookupRow::row));
  std::vector<std::string> values(rows.size());
  std::ranges::transform(rows, values.begin(), &LookupRow::values);
  return values;
}

std::vector<ParameterChange> AllParameters(Store& store, StreamId stream) {
  const auto snapshot = Must(store.Read());
  std::vector<ParameterChange> entries;
  for (const PartitionId partition : Must(snapshot->Partitions(stream))) {
    std::ranges::copy(Must(snapshot->ScanParameters(stream, partition, kNoOp, kLastOp, SIZE_MAX)),
                      std::back_inserter(entries));
  }
  std::ranges::sort(entries, {}, [](const ParameterChange& entry) { return entry.id.op; });
  return entries;
}

}  // namespace sakia
