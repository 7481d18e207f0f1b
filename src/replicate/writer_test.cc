#include "replicate/writer.h"

#include <algorithm>

#include "replicate/lease.h"
#include "replicate/progress.h"
#include "testing/faulty_store.h"
#include "testing/history.h"
#include "testing/inspect.h"
#include "testing/stores.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::Field;

const BucketId kBucket = BucketId::Of(DefinitionId{1}, "[]");

class WriterTest : public StoreTest {
 protected:
  // Each call gives the one row a new version, and so makes one op.
  Status Touch(Writer& writer, uint64_t times) {
    const RowId row{TableId{1}, "row"};
    for (uint64_t i = 0; i < times; ++i) {
      Placement placement{kBucket.definition, kBucket.key, false, "t", "row",
                          Digest{++version_}, kNoOp,       "[]",  "{}"};
      SAKIA_ASSIGN(const RowState old, writer.Find(row));
      SAKIA_TRY(writer.Change(row, old, {.generation = 1, .placements = {&placement, 1}}));
    }
    return {};
  }

  Status Flush(Writer& writer) const { return writer.Flush({.stream = {stream_}}); }

  const StreamId stream_ = Must(store_.CreateStream());
  uint64_t version_ = 0;
};

SAKIA_TEST_ON_EVERY_STORE(WriterTest);

TEST_P(WriterTest, ABatchBuildsOnOneThatIsStillOnItsWay) {
  Writer writer(store_, Must(store_.AcquireLease(stream_, 10s)), {});
  const ResumePoint later{{"later"}};
  ASSERT_OK(Touch(writer, 1));
  ASSERT_OK(writer.FlushAside({.stream = {.id = stream_, .resume = later}}, std::launch::deferred));
  ASSERT_OK(Touch(writer, 1));
  EXPECT_THAT(AllOps(store_, kBucket), ::testing::IsEmpty());
  EXPECT_NE(writer.durable(), later);
  ASSERT_OK(writer.Poll());
  EXPECT_EQ(writer.durable(), later);
  ASSERT_OK(Flush(writer));
  EXPECT_EQ(Must(Read()->Heads({&kBucket, 1})).at(0).live_rows(), 1U);
}

TEST_P(WriterTest, AJobThatLostItsLeaseWritesNothing) {
  Writer paused(store_, Must(store_.AcquireLease(stream_, 10s)), {});
  ASSERT_OK(Touch(paused, 1));
  ASSERT_OK(Flush(paused));
  ASSERT_OK(Touch(paused, 5));  // It has its ids, and its batch is ready.

  clock_.Advance(11s);
  Writer successor(store_, Must(store_.AcquireLease(stream_, 10s)), {});
  ASSERT_OK(Touch(successor, 1));
  ASSERT_OK(Flush(successor));
  const std::vector<OwnedOp> ops = AllOps(store_, kBucket);
  const RowId row{TableId{1}, "row"};
  const auto state = Must(Read()->Rows(stream_, {&row, 1}, SIZE_MAX));

  EXPECT_EQ(Flush(paused).code(), Code::kFenced);
  EXPECT_EQ(Touch(paused, OpIdAllocator::kRangeSize).code(), Code::kFenced);
  EXPECT_EQ(ops.size(), 2U);
  EXPECT_EQ(AllOps(store_, kBucket), ops);
  EXPECT_EQ(Must(Read()->Rows(stream_, {&row, 1}, SIZE_MAX)), state);
}

TEST_P(WriterTest, AJobThatReadsItsSuccessorsOpsStopsThere) {
  Writer paused_before_its_row(store_, Must(store_.AcquireLease(stream_, 10s)), {});
  ASSERT_OK(paused_before_its_row.ids().TopUp());
  Writer paused_before_its_head(store_, Must(store_.AcquireLease(stream_, 10s, Claim::kAtOnce)), {});
  ASSERT_OK(Touch(paused_before_its_head, 1));

  Writer successor(store_, Must(store_.AcquireLease(stream_, 10s, Claim::kAtOnce)), {});
  ASSERT_OK(Touch(successor, 1));
  ASSERT_OK(Flush(successor));
  EXPECT_EQ(Touch(paused_before_its_row, 1).code(), Code::kFenced);
  EXPECT_EQ(Flush(paused_before_its_head).code(), Code::kFenced);
}

TEST_P(WriterTest, OpIdsStayInOrderAcrossRangesAndTakeovers) {
  const Fence other_stream = Must(store_.AcquireLease(Must(store_.CreateStream()), 1h));
  std::vector<OpId> foreign;
  // Batches that end just short of a range's end, cross it, and outrun all that is reserved.
  const std::vector<uint64_t> batches = {OpIdAllocator::kRangeSize - 1, 2,
                                         (2 * OpIdAllocator::kRangeSize) + 5};
  for (int holder = 0; holder < 2; ++holder) {
    Writer writer(store_, Must(store_.AcquireLease(stream_, 10s)), {});
    for (const uint64_t batch : batches) {
      ASSERT_OK(Touch(writer, batch));
      foreign.push_back(Must(store_.ReserveOpIds(other_stream, 1)));
      ASSERT_OK(Flush(writer));
    }
    clock_.Advance(11s);
  }

  const std::vector<OwnedOp> ops = AllOps(store_, kBucket);
  EXPECT_EQ(ops.size(), version_);
  EXPECT_EQ(std::ranges::adjacent_find(ops, std::greater_equal(), &OwnedOp::id), ops.end());
  for (const OpId id : foreign) EXPECT_FALSE(std::ranges::binary_search(ops, id, {}, &OwnedOp::id));
}

TEST_P(WriterTest, IdsAreReservedBetweenBatchesAtTheLowWaterMark) {
  FaultyStore counted(store_);
  OpIdAllocator ids(counted, Must(store_.AcquireLease(stream_, 10s)));
  ASSERT_OK(ids.TopUp());
  for (uint64_t left = 65'536; left > 16'385; --left) Must(ids.Next());
  ASSERT_OK(ids.TopUp());
  EXPECT_EQ(counted.writes(), 1U);

  Must(ids.Next());
  ASSERT_OK(ids.TopUp());
  EXPECT_EQ(counted.writes(), 2U);
  for (int i = 0; i < 16'384 + 65'536; ++i) Must(ids.Next());
  EXPECT_EQ(counted.writes(), 2U);
  EXPECT_EQ(Must(ids.Next()), OpId{(2 * 65'536) + 1});
}

TEST_P(WriterTest, ALeaseIsFreeOnceItsHolderIsGone) {
  auto lease = Must(Lease::Acquire(store_, stream_));
  EXPECT_EQ(Lease::Acquire(store_, stream_).status().code(), Code::kFenced);
  lease.reset();
  EXPECT_OK(Lease::Acquire(store_, stream_).status());
}

TEST_P(WriterTest, ASmallCommitIsOneWriteAndEmitsOnlyWhatDiffers) {
  FaultyStore counted(store_);
  History history(counted);
  history.Put("tasks", "t", "p0", "one");
  history.Commit();
  const BucketId first = AllBuckets(store_, history.stream()).at(0);

  const uint64_t writes = counted.writes();
  history.Put("tasks", "t", "p0", "one");
  history.Put("tasks", "t", "p1", "one");
  history.Delete("tasks", "never stored");
  history.Put("members", "m", "p1", "u0");
  history.Put("members", "m", "p1", "u0");
  history.Commit();
  EXPECT_EQ(counted.writes(), writes + 1);
  EXPECT_THAT(AllOps(store_, first),
              ElementsAre(Field(&OwnedOp::kind, OpKind::kPut), Field(&OwnedOp::kind, OpKind::kRemove)));
  EXPECT_EQ(AllBuckets(store_, history.stream()).size(), 2U);
  EXPECT_EQ(AllParameters(store_, history.stream()).size(), 1U);
}

// If this fails, stored data would no longer open: raise the format and migrate.
TEST(StoredFormat, RowStates) {
  Arena arena;
  const std::array<std::string, 1> columns = {"c"};
  const std::array values = {Value::Blob("v")};
  Placement placement{DefinitionId{1}, {2, 3}, false, "t", "00112233-4455-6677-8899-aabbccddeeff",
                      {4, 5},          OpId{6}};
  const std::string_view key = StoredRowKey(placement.id, arena);
  std::string state;
  EncodeRowState(key, {7, 8, KeepValues(columns, values, Keep::kAll, arena), {&placement, 1}}, state);
  EXPECT_EQ(Hex(key), "ff00112233445566778899aabbccddeeff");
  EXPECT_EQ(Hex(state),
            "0708050163010176"
            "0000000000000001"
            "010174"
            "00000000000000020000000000000003"
            "00000000000000040000000000000005"
            "06");
}

TEST(RowKey, OnlyWhatReadsBackTheSameIsPacked) {
  Arena arena;
  UuidText text;
  const std::string uuid = "0123abcd-ef45-6789-0a1b-2c3d4e5f6a7b";
  const std::string_view packed = StoredRowKey(uuid, arena);
  EXPECT_EQ(packed.size(), 17U);
  EXPECT_EQ(RowKeyText(packed, text), uuid);
  EXPECT_NE(StoredRowKey(packed, arena), packed);
  for (size_t at = 0; at < uuid.size(); ++at) {
    for (const char other : {'A', 'g', ':', '\x80'}) {
      const std::string key = std::string(uuid).replace(at, 1, 1, other);
      EXPECT_EQ(StoredRowKey(key, arena), key);
    }
  }
}

TEST(RowKey, LongKeysThatBeginAlikeStayApart) {
  Arena arena;
  const std::string start(100, 'k');
  EXPECT_NE(StoredRowKey(start + "a", arena), StoredRowKey(start + "b", arena));
  EXPECT_EQ(StoredRowKey(start, arena).size(), RowId::kMaxKeyBytes);
}

TEST(BackfillProgress, EstimatesFromTheRateSoFar) {
  const Time start;
  BackfillProgress progress(start);
  progress.Advance(start + 1s, {"public", "tasks"}, 10, 4000);
  EXPECT_EQ(progress.report().seconds_left, std::nullopt);
  progress.Advance(start + 60s, {"public", "tasks"}, 90, 3000);
  EXPECT_EQ(progress.report(), (CopyReport{"public.tasks", 100, 0.25, 180}));
}

}  // namespace
}  // namespace sakia
