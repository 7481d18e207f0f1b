// One scenario for each rule of compaction.
#include <algorithm>

#include "compact/bucket_queue.h"
#include "compact/compactor.h"
#include "compact/parameter_compactor.h"
#include "store/bucket_name.h"
#include "testing/faulty_store.h"
#include "testing/served_history.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using Take = BucketQueue::Take;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Pace kNoPause = [] { return Status(); };

Status CompactNow(Store& store, const Clock& clock, CompactionRequest request = {}) {
  return Compactor(store, {}, std::move(request), Compactor::Mode::kOnce, clock).Wait(10min, {}).value();
}

class CompactionTest : public ServedHistoryTest {
 protected:
  Status CompactIndexes(Store& store, const ParameterOptions& options = {}, const Pace& pace = kNoPause) {
    return CompactParameters(*IndexesOf(store, history_.stream()), history_.checkpoints().back(), options,
                             clock_, pace, index_stats_);
  }

  // As the continuous compactor would, with no lag.
  uint64_t CompactDueBuckets() {
    const CompactionTarget target = *Must(LatestTarget(store_));
    const BucketOptions options;
    BucketStats stats;
    BucketQueue queue(store_, target, options, kNoPause, stats);
    Must(queue.Discover());
    Must(queue.Drain(Take::kDue));
    return stats.buckets_compacted;
  }

  void PutTasks(int first, int count, const std::string& text) {
    for (int i = first; i < first + count; ++i) history_.Put("tasks", std::to_string(i), "p0", text);
  }

  BucketId OnlyBucket() { return AllBuckets(store_, history_.stream()).at(0); }
  StreamUpkeep Upkeep() { return *Must(Read()->Upkeep(history_.stream())); }

  ParameterStats index_stats_;
};

SAKIA_TEST_ON_EVERY_STORE(CompactionTest);

TEST_P(CompactionTest, AReaderThatFellBehindStillLearnsOfARevocation) {
  history_.Put("members", "m", "p0", "u0");
  history_.Put("tasks", "t", "p0", "secret");
  history_.Commit();
  Hub behind(store_, {"public"});
  TestClient client = MakeClient("u0");
  client.Connect(behind);
  client.Sync();
  ASSERT_EQ(client.rows().size(), 1U);

  history_.Delete("members", "m");
  history_.Commit();
  ASSERT_OK(CompactIndexes(store_));
  ASSERT_THAT(AllParameters(store_, history_.stream()), IsEmpty());  // Only the fence is left to tell.

  ASSERT_OK(behind.Refresh());
  client.Sync();
  EXPECT_THAT(client.rows(), IsEmpty());
}

TEST_P(CompactionTest, ACrashBetweenDeletesNeverBringsAGrantBack) {
  history_.Put("tasks", "t", "p0", "secret");
  for (uint64_t round = 0; round < 40; ++round) {
    history_.Put("members", "m", "p0", "u0");
    history_.Commit();
    // The grant is met in the same pass as its tombstone, or was left by an earlier one.
    if (round % 2 == 0) Must(CompactIndexes(store_));
    history_.Delete("members", "m");
    history_.Commit();

    FaultyStore faulty(store_, round);
    faulty.CrashAt(1 + (round / 2 % 3), Fault::kTorn);
    ASSERT_FALSE(CompactIndexes(faulty).ok());
    TestClient& client = Connect("u0");
    client.Sync();
    ASSERT_THAT(client.rows(), IsEmpty()) << round;
    ASSERT_OK(CompactIndexes(store_));
  }
}

TEST_P(CompactionTest, APassThatDeletesNothingLeavesTheFenceAlone) {
  history_.Put("members", "m", "p0", "u0");
  const OpId first = history_.Commit();
  ASSERT_OK(CompactIndexes(store_));
  EXPECT_EQ(Upkeep().compacted_before, After(first));
  EXPECT_EQ(Upkeep().checkpoint_changes_invalid_before, kNoOp);

  history_.Put("members", "m", "p1", "u0");
  const OpId second = history_.Commit();
  ASSERT_OK(CompactIndexes(store_));
  EXPECT_EQ(Upkeep().checkpoint_changes_invalid_before, second);
  EXPECT_EQ(index_stats_.scanned, 2U);
  EXPECT_EQ(index_stats_.deleted, 1U);
}

TEST_P(CompactionTest, AKilledPassRepeatsAtMostAMinuteAndABatchForEachPartition) {
  for (int i = 0; i < 200; ++i)
    history_.Put(i % 2 == 0 ? "members" : "guests", std::to_string(i), "p0", "u0");
  history_.Commit();
  const ParameterOptions options{.batch_size = 10};
  FaultyStore faulty(store_);
  faulty.CrashAt(2, Fault::kWriteLost);  // It deletes nothing, so its only writes are of its position.
  const Pace twenty_seconds_a_batch = [&] {
    clock_.Advance(20s);
    return Status();
  };
  ASSERT_FALSE(CompactIndexes(faulty, options, twenty_seconds_a_batch).ok());
  EXPECT_EQ(index_stats_.scanned, 90U);
  ASSERT_OK(CompactIndexes(store_, options));
  EXPECT_LE(index_stats_.scanned, 200U + 30 + (2 * 10));
}

TEST_P(CompactionTest, AnOvertakenCheckpointIsNeverCompleted) {
  history_.Put("members", "m", "p0", "u0");
  history_.Put("tasks", "kept", "p0", "one");
  history_.Put("tasks", "changed", "p0", "one");
  history_.Commit();
  TestClient& client = Connect("u0");
  client.Pull();  // It has the checkpoint, and none of this bucket.
  ASSERT_EQ(client.ops_received(), 0U);

  history_.Put("tasks", "changed", "p0", "two");
  const OpId next = history_.Commit();
  ASSERT_OK(CompactNow(store_, clock_));
  EXPECT_THAT(client.Sync(), ElementsAre("checkpoint_diff", "data", "checkpoint_complete"));
  EXPECT_EQ(client.checkpoint(), next);
}

TEST_P(CompactionTest, ALeadingRunBecomesAClearAndOtherDeadOpsMoves) {
  PutTasks(0, 4, "one");
  history_.Delete("tasks", "0");
  history_.Put("tasks", "2", "p0", "two");
  history_.Commit();
  ASSERT_OK(CompactNow(store_, clock_));
  const auto kind = [](OpKind value) { return Field(&OwnedOp::kind, value); };
  EXPECT_THAT(AllOps(store_, OnlyBucket()),
              ElementsAre(kind(OpKind::kClear), kind(OpKind::kPut), kind(OpKind::kMove), kind(OpKind::kPut),
                          kind(OpKind::kRemove), kind(OpKind::kPut)));
}

TEST_P(CompactionTest, AClearThatReachesATargetInsideAChunkKeepsTheRestOfIt) {
  PutTasks(0, 1, "gone");
  history_.Delete("tasks", "0");
  PutTasks(1, 1, "later");
  history_.Put("members", "m", "p0", "u0");
  history_.Commit();
  CompactionTarget target = *Must(LatestTarget(store_));
  target.checkpoint = AllOps(store_, OnlyBucket()).at(1).id;
  BucketStats stats;
  ASSERT_OK(BucketQueue(store_, target, {}, kNoPause, stats).Compact(std::array{OnlyBucket()}));
  EXPECT_EQ(stats.rows_dropped, 1U);
  EXPECT_EQ(AllChunks(store_, OnlyBucket()).size(), 1U);
  TestClient& client = Connect("u0");
  client.Sync();
  EXPECT_EQ(client.rows().size(), 1U);
}

TEST_P(CompactionTest, SmallChunksAreMergedWithoutOvertakingAnyone) {
  for (int i = 0; i < 30; ++i) {
    PutTasks(i, 1, "one");
    // So that the checkpoint is past the bucket's last op.
    history_.Put("members", "m", std::to_string(i), "u0");
    history_.Commit();
    if (i % 10 == 9) Must(CompactNow(store_, clock_));
  }
  const BucketId bucket = OnlyBucket();
  EXPECT_EQ(AllChunks(store_, bucket).size(), 1U);
  EXPECT_EQ(Must(Read()->Upkeep({&bucket, 1}))[0].valid_from, kNoOp);
}

TEST_P(CompactionTest, AFirstSyncCostsTheLiveRowsHoweverLongTheHistory) {
  history_.Put("members", "m", "p0", "u0");
  history_.Put("tasks", "old", "p0", "never changed");
  for (int round = 0; round < 300; ++round) PutTasks(0, 100, std::to_string(round));
  for (int i = 90; i < 100; ++i) history_.Delete("tasks", std::to_string(i));
  history_.Commit();
  ASSERT_OK(CompactNow(store_, clock_));

  FaultyStore counted(store_);
  Hub hub(counted, {"public"});
  TestClient client = MakeClient("u0");
  client.Connect(hub);
  client.Sync();
  EXPECT_EQ(client.rows().size(), 91U);
  EXPECT_EQ(client.ops_announced(), 91);
  EXPECT_LE(client.ops_received(), 91U + 3);  // One MOVE for each line.
  EXPECT_GE(AllChunks(store_, OnlyBucket()).size(), 30U);
  EXPECT_LE(counted.records_read(), 25U);
}

TEST_P(CompactionTest, TheWaitShrinksAsDeadOpsGatherAndHasAMaximum) {
  PutTasks(0, 2000, "one");
  history_.Commit();
  ASSERT_OK(CompactNow(store_, clock_));

  history_.Delete("tasks", "0");
  history_.Commit();
  EXPECT_EQ(CompactDueBuckets(), 0U);
  clock_.Advance(59min);
  EXPECT_EQ(CompactDueBuckets(), 0U);
  clock_.Advance(1min);
  EXPECT_EQ(CompactDueBuckets(), 1U);

  PutTasks(1, 200, "two");  // A tenth: about five minutes.
  history_.Commit();
  EXPECT_EQ(CompactDueBuckets(), 0U);
  clock_.Advance(2min);
  EXPECT_EQ(CompactDueBuckets(), 0U);
  PutTasks(1, 600, "three");
  history_.Commit();
  EXPECT_EQ(CompactDueBuckets(), 1U);

  for (int round = 0; round < 5; ++round) PutTasks(1, 1999, std::to_string(round));
  history_.Commit();
  EXPECT_EQ(CompactDueBuckets(), 0U);  // However busy, not before the minimum.
  clock_.Advance(30s);
  EXPECT_EQ(CompactDueBuckets(), 1U);
  EXPECT_THAT(Must(Read()->Queue({}, 9)), IsEmpty());
}

TEST_P(CompactionTest, ALeaseKeepsOthersOffUntilItRunsOut) {
  for (const char* text : {"one", "two"}) PutTasks(0, 1, text);
  history_.Commit();
  FaultyStore dies(store_);
  const CompactionTarget target = *Must(LatestTarget(store_));
  const BucketOptions options;
  BucketStats stats;
  BucketQueue queue(dies, target, options, kNoPause, stats);
  ASSERT_OK(queue.Discover());
  dies.CrashAt(0, Fault::kReplyLost);  // Its first write is the lease.
  ASSERT_FALSE(queue.Drain(Take::kUnleased).ok());

  clock_.Advance(59s);
  EXPECT_EQ(CompactDueBuckets(), 0U);
  clock_.Advance(1s);
  EXPECT_EQ(CompactDueBuckets(), 1U);
}

TEST_P(CompactionTest, AChangeDuringAPassIsNotLostFromTheQueue) {
  for (const char* text : {"one", "two"}) PutTasks(0, 1, text);
  history_.Commit();
  EXPECT_EQ(CompactDueBuckets(), 0U);

  // Before each of the pass's calls, the bucket changes and another compactor looks for changes.
  FaultyStore meddled(store_);
  int version = 0;
  meddled.BeforeEachCall([&] {
    const BucketId bucket = OnlyBucket();
    if (!Must(Read()->Upkeep({&bucket, 1}))[0].leased) return;
    PutTasks(0, 1, std::to_string(++version));
    history_.Commit();
    CompactDueBuckets();
  });
  const CompactionTarget target = *Must(LatestTarget(store_));
  const BucketOptions options;
  BucketStats stats;
  ASSERT_OK(BucketQueue(meddled, target, options, kNoPause, stats).Drain(Take::kUnleased));
  ASSERT_GT(version, 1);

  ASSERT_OK(CompactNow(store_, clock_));
  EXPECT_EQ(std::ranges::count(AllOps(store_, OnlyBucket()), OpKind::kPut, &OwnedOp::kind), 1);
}

TEST_P(CompactionTest, NamedBucketsAloneAreCompactedAndAnUnknownNameIsAnError) {
  for (const char* text : {"one", "two"}) {
    history_.Put("tasks", "a", "p0", text);
    history_.Put("tasks", "b", "p1", text);
  }
  history_.Commit();
  const std::vector<BucketId> buckets = AllBuckets(store_, history_.stream());
  const std::vector<DefinitionRecord> definitions = Must(LatestTarget(store_))->definitions;
  const DefinitionRecord& definition =
      *std::ranges::find(definitions, buckets[0].definition, &DefinitionRecord::id);
  const std::string name = BucketName(definition, R"(["p0"])");

  for (const std::string& wrong : {BucketName(definition, R"(["p9"])"), std::string("work")}) {
    const Status status = CompactNow(store_, clock_, {.buckets = {name, wrong}});
    EXPECT_EQ(status.code(), Code::kInvalid);
    EXPECT_THAT(status.message(), HasSubstr("no bucket called " + wrong));
  }
  ASSERT_OK(CompactNow(store_, clock_, {.buckets = {name, name}}));
  EXPECT_EQ(AllOps(store_, buckets[0])[0].kind, OpKind::kClear);
  EXPECT_EQ(AllOps(store_, buckets[1])[0].kind, OpKind::kPut);
}

TEST_P(CompactionTest, RetiredStreamsAndOldRequestsAreDeleted) {
  PutTasks(0, 1, "one");
  history_.Commit();
  const ClientId client = ClientId::Of("u0", "device");
  Must(store_.SaveWriteCheckpoints(std::array{WriteCheckpointRequest{client, 5}}, {}));
  History successor(store_);
  successor.Commit();
  history_.Retire();

  ASSERT_OK(CompactNow(store_, clock_));
  EXPECT_THAT(Must(Read()->Streams()), ElementsAre(Field(&StreamRecord::id, successor.stream())));
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(client)).number, 5U);
  clock_.Advance(61min);
  ASSERT_OK(CompactNow(store_, clock_));
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(client)).number, 0U);
}

TEST_P(CompactionTest, OneKindFailingDoesNotStopTheOther) {
  history_.Put("members", "m", "p0", "u0");
  history_.Delete("members", "m");
  history_.Commit();
  EXPECT_FALSE(CompactNow(store_, clock_, {.buckets = {"no such bucket"}}).ok());
  EXPECT_THAT(AllParameters(store_, history_.stream()), IsEmpty());
}

// Records read by a run after 1,000 changes, and then by one after none.
std::pair<uint64_t, uint64_t> CostIn(const std::string& kind, int rows) {
  const TestStore owner(kind);
  History history(*owner.store);
  const auto put = [&](int row, const std::string& text) {
    // Half of the tasks are in one large bucket, and the rest have one each.
    const std::string id = std::to_string(row);
    history.Put("tasks", id, row % 2 == 0 ? "large" : id, text + std::string(200, 'x'));
    history.Put("members", id, text, id);
  };
  for (int row = 0; row < rows; ++row) put(row, "one");
  history.Commit();
  Must(CompactNow(*owner.store, owner.clock));
  for (int row = 0; row < 500; ++row) put(row, "two");
  history.Commit();

  FaultyStore busy(*owner.store);
  Must(CompactNow(busy, owner.clock));
  FaultyStore idle(*owner.store);
  Must(CompactNow(idle, owner.clock));
  return {busy.records_read(), idle.records_read()};
}

TEST_P(CompactionTest, WorkFollowsWhatChangedAndNotTheSizeOfTheStore) {
  const auto [small_busy, small_idle] = CostIn(GetParam(), 2000);
  const auto [large_busy, large_idle] = CostIn(GetParam(), 20'000);
  EXPECT_GT(small_busy, 1000U);
  EXPECT_LT(large_busy, small_busy * 11 / 10);
  EXPECT_EQ(large_idle, small_idle);
  EXPECT_LT(small_idle, 25U);
}

TEST(LaggingTarget, GivesTheNewestCheckpointThatIsOldEnough) {
  LaggingTarget lagging(30s);
  const auto follow = [&](uint64_t stream, uint64_t op, Duration at) {
    const auto target = lagging.Follow({StreamId{stream}, {}, OpId{op}}, Time(at));
    return target ? Number(target->checkpoint) : 0;
  };
  EXPECT_EQ(follow(1, 10, 0s), 0U);
  EXPECT_EQ(follow(1, 20, 20s), 0U);
  EXPECT_EQ(follow(1, 30, 40s), 10U);
  EXPECT_EQ(follow(1, 30, 80s), 30U);
  EXPECT_EQ(follow(2, 90, 90s), 0U);
}

}  // namespace
}  // namespace sakia
