#include "store/chunk.h"

#include "base/testing.h"

namespace sakia {
namespace {

std::vector<Chunk> Encode(const BucketTotals& before, const std::vector<Op>& ops) {
  ChunkWriter writer;
  writer.Start(before);
  for (const Op& op : ops) writer.Add(op);
  return writer.Finish();
}

const std::vector<Op> kOps = {
    {OpId{11}, OpKind::kPut, 0xfffffff0, OpId{3}, {"tasks", "t1", "s"}, R"({"a":1})"},
    {OpId{12}, OpKind::kMove, 0x20},
    {OpId{70'000}, OpKind::kRemove, 7, OpId{11}, {"tasks", "t1", "s"}},
};

// Stores that were written earlier must stay readable.
TEST(Chunk, HasTheDocumentedLayout) {
  EXPECT_EQ(Hex(Encode({OpId{10}, 5, 2}, kOps).at(0).bytes),
            "0a"
            "00000005"
            "02"
            "03"
            "1f"
            "04"
            "fffffff0"
            "08"
            "06"
            "00000020"
            "918b11"
            "00000007"
            "e5a204"
            "057461736b73"
            "0173"
            "027431"
            "077b2261223a317d"
            "057461736b73"
            "0173"
            "027431"
            "00");
}

TEST(Chunk, GivesTotalsWithoutItsRows) {
  const Chunk chunk = Encode({OpId{10}, 5, 2}, kOps).at(0);
  ChunkReader reader;
  ASSERT_OK(reader.Open(chunk));
  EXPECT_EQ(reader.TotalsThrough(OpId{10}), (BucketTotals{OpId{10}, 5, 2}));
  EXPECT_EQ(reader.TotalsThrough(OpId{500}), (BucketTotals{OpId{12}, 0x15, 4}));
  ASSERT_OK(reader.LoadRows());
  EXPECT_THAT(reader.ops(), ::testing::ElementsAreArray(kOps));
}

TEST(Chunk, ALongRunBecomesFullCompressedChunks) {
  const std::string data(300, 'x');
  std::vector<Op> ops;
  for (uint64_t id = 1; id <= 1000; ++id)
    ops.push_back({OpId{id}, OpKind::kPut, 1, kNoOp, {"t", "id", "s"}, data});
  for (uint64_t id = 1001; id <= 4000; ++id) ops.push_back({OpId{id}, OpKind::kMove, 1});

  const std::vector<Chunk> chunks = Encode({}, ops);
  ASSERT_EQ(chunks.size(), 8U);
  EXPECT_LT(chunks[0].bytes.size(), ChunkWriter::kFullBytes / 10);
  EXPECT_FALSE(chunks[4].hollow);
  EXPECT_TRUE(chunks[5].hollow);
  size_t seen = 0;
  ChunkReader reader;
  for (const Chunk& chunk : chunks) {
    ASSERT_OK(reader.Open(chunk));
    ASSERT_OK(reader.LoadRows());
    EXPECT_EQ(reader.before(), (BucketTotals{OpId{seen}, static_cast<uint32_t>(seen), seen}));
    for (const Op& op : reader.ops()) ASSERT_EQ(op, ops[seen++]);
  }
  EXPECT_EQ(seen, ops.size());
}

TEST(Chunk, ATruncatedOneIsCorrupt) {
  const std::string data(5000, 'x');
  for (const Chunk& whole :
       {Encode({}, kOps).at(0), Encode({}, {{OpId{1}, OpKind::kPut, 1, kNoOp, {}, data}}).at(0)}) {
    for (Chunk chunk = whole; !chunk.bytes.empty();) {
      chunk.bytes.pop_back();
      ChunkReader reader;
      const Status opened = reader.Open(chunk);
      EXPECT_EQ((opened.ok() ? reader.LoadRows() : opened).code(), Code::kCorrupt) << chunk.bytes.size();
    }
  }
}

}  // namespace
}  // namespace sakia
