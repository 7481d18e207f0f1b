// What store.h promises, on every store.
#include <thread>

#include "testing/inspect.h"
#include "testing/stores.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

constexpr DefinitionId kBuckets{0xffffffffffffffff};
constexpr DefinitionId kIndex{7};
constexpr bool kNew = true;
constexpr TableId kTable{1};
const BucketId kA = BucketId::Of(kBuckets, "a");
const BucketId kB = BucketId::Of(kBuckets, "b");
const LookupId kLookup = LookupId::Of(kIndex, "x");
const Digest kRow1{1, 1};
const Digest kRow2{2, 2};

// Of one op.
Chunk MakeChunk(uint64_t after, uint64_t last_op, OpKind kind = OpKind::kPut,
                std::string_view data = R"({"text":"long enough to be worth an object of its own"})") {
  ChunkWriter writer;
  writer.Start({OpId{after}});
  writer.Add({.id = OpId{last_op}, .kind = kind, .data = data});
  return writer.Finish().at(0);
}

Commit::Append MakeAppend(const BucketId& bucket, std::vector<Chunk> chunks) {
  const BucketHead head{.last_op = chunks.back().last_op, .checksum = 0xfffffffe, .ops = 9, .key = "key"};
  return {bucket, head, std::move(chunks)};
}

class StoreContract : public StoreTest {
 protected:
  Status Write(Commit commit) {
    commit.stream.id = stream_;
    return store_.Write(fence_, commit);
  }

  std::vector<uint64_t> LastOps(const BucketId& bucket, uint64_t after, uint64_t through,
                                size_t max_bytes = SIZE_MAX) {
    const ChunkRange range{bucket, OpId{after}, OpId{through}};
    const auto lists = Must(Read()->Chunks({&range, 1}, max_bytes));
    std::vector<uint64_t> ops;
    for (const Chunk& chunk : lists.at(0)) ops.push_back(Number(chunk.last_op));
    return ops;
  }

  std::vector<std::string> Lookup(uint64_t through) { return ValuesUnder(store_, kLookup, OpId{through}); }

  bool Edit(const BucketEdit& edit) { return Must(store_.EditBuckets({&edit, 1})).at(0); }

  const StreamId stream_ = Must(store_.CreateStream());
  const Fence fence_ = Must(store_.AcquireLease(stream_, 10s));
};

INSTANTIATE_TEST_SUITE_P(Stores, StoreContract, ::testing::ValuesIn(StoreKindsWithS3()),
                         [](const auto& test) { return test.param; });

TEST_P(StoreContract, RecordsReadBackAsWritten) {
  const StreamRecord stream{stream_,           "slot",        "identity",
                            ConfigId{4},       ConfigId{5},   false,
                            {{"p"}, {"t"}, 3}, Position{"c"}, {OpId{9}, {std::string("\0\xff", 2)}}};
  const ConfigRecord config{ConfigId{4}, "text", {{kBuckets, {1, 2}, "label"}}};
  const TableRecord table{
      kTable, 99,    {kBuckets, kIndex}, "signature", "layout", {{"id", "text"}}, BackfillPhase::kCopying,
      2,      {"s"}, "cursor",           true};
  const Commit::Append append = MakeAppend(kA, {MakeChunk(0, 9)});
  const auto before = Read();
  Must(before->Streams());
  ASSERT_OK(Write({.stream = stream, .configs = {config}, .tables = {table}, .buckets = {append}}));

  EXPECT_THAT(Must(Read()->Streams()), ElementsAre(stream));
  EXPECT_EQ(Must(Read()->Config(stream_, config.id)), config);
  EXPECT_EQ(Read()->Config(stream_, ConfigId{5}).status().code(), Code::kStale);
  EXPECT_THAT(Must(Read()->Tables(stream_)), ElementsAre(table));
  EXPECT_THAT(Must(Read()->Heads(std::array{kB, kA})), ElementsAre(BucketHead(), append.head));
  EXPECT_EQ(AllChunks(store_, kA), append.chunks);
  EXPECT_THAT(Must(before->Streams()), ElementsAre(StreamRecord{stream_}));
  EXPECT_THAT(Must(before->Heads({&kA, 1})), ElementsAre(BucketHead()));

  ASSERT_OK(Write({.previous_resume = stream.resume, .dropped_tables = {kTable}}));
  EXPECT_THAT(Must(Read()->Tables(stream_)), IsEmpty());
}

TEST_P(StoreContract, ALeaseIsExclusiveUntilItEnds) {
  clock_.Advance(9s);
  ASSERT_OK(store_.RenewLease(fence_, 10s));
  clock_.Advance(9s);
  EXPECT_EQ(store_.AcquireLease(stream_, 10s).status().code(), Code::kFenced);
  EXPECT_OK(store_.AcquireLease(Must(store_.CreateStream()), 10s).status());

  ASSERT_OK(store_.RenewLease(fence_, 0s));
  EXPECT_GT(Must(store_.AcquireLease(stream_, 10s)).epoch, fence_.epoch);
}

TEST_P(StoreContract, OnlyATakeoverFencesTheOldHolder) {
  clock_.Advance(1h);
  EXPECT_OK(Write({}));

  const Fence successor = Must(store_.AcquireLease(stream_, 10s));
  EXPECT_EQ(Write({.buckets = {MakeAppend(kA, {MakeChunk(0, 1)})}}).code(), Code::kFenced);
  EXPECT_EQ(store_.ReserveOpIds(fence_, 1).status().code(), Code::kFenced);
  EXPECT_EQ(store_.RenewLease(fence_, 0s).code(), Code::kFenced);
  EXPECT_THAT(AllChunks(store_, kA), IsEmpty());
  EXPECT_EQ(store_.AcquireLease(stream_, 10s).status().code(), Code::kFenced);
  EXPECT_OK(store_.Write(successor, {.stream = {stream_}}));
}

TEST_P(StoreContract, ARunningLeaseCanBeSeized) {
  const Fence successor = Must(store_.AcquireLease(stream_, 10s, Claim::kAtOnce));
  EXPECT_EQ(Write({}).code(), Code::kFenced);
  EXPECT_OK(store_.Write(successor, {.stream = {stream_}}));
}

// A store may take another path for large commits.
TEST_P(StoreContract, ALargeCommitIsFencedAndReadsBackLikeASmallOne) {
  std::vector<std::string> keys(3000);
  Commit commit;
  for (uint64_t op = 1; op <= keys.size(); ++op) {
    const std::string& key = keys[op - 1] = std::to_string(op);
    commit.rows.push_back({{kTable, key}, key, kNew});
    commit.buckets.push_back(MakeAppend(BucketId::Of(kBuckets, key), {MakeChunk(0, op)}));
    commit.parameters.push_back({{kLookup, {op, op}, OpId{op}}, key, /*supersedes=*/op == 1});
  }
  const Fence successor = Must(store_.AcquireLease(stream_, 10s, Claim::kAtOnce));
  EXPECT_EQ(Write(commit).code(), Code::kFenced);
  EXPECT_THAT(AllBuckets(store_, stream_), IsEmpty());

  commit.stream.id = stream_;
  ASSERT_OK(store_.Write(successor, commit));
  std::vector<RowId> rows;
  std::ranges::transform(commit.rows, std::back_inserter(rows), &Commit::RowWrite::id);
  EXPECT_THAT(Must(Read()->Rows(stream_, rows, SIZE_MAX)), ::testing::ElementsAreArray(keys));
  EXPECT_EQ(Lookup(9999).size(), keys.size());
  EXPECT_TRUE(AllParameters(store_, stream_).front().supersedes);
  std::vector<ChunkRange> ranges;
  for (const BucketId& bucket : AllBuckets(store_, stream_)) ranges.push_back({bucket, kNoOp, kLastOp});
  std::ranges::sort(ranges, {}, &ChunkRange::bucket);
  EXPECT_THAT(Must(Read()->Chunks(ranges, SIZE_MAX)), AllOf(SizeIs(keys.size()), Each(SizeIs(1))));
}

TEST_P(StoreContract, ACommitNeedsThePreviousResumePoint) {
  const ResumePoint resume{{"p"}, {"t"}, 1};
  ASSERT_OK(Write({.stream = {.resume = resume}}));
  const Commit repeated{.stream = {.resume = resume}, .buckets = {MakeAppend(kA, {MakeChunk(0, 1)})}};
  EXPECT_EQ(Write(repeated).code(), Code::kStale);
  EXPECT_THAT(AllChunks(store_, kA), IsEmpty());
}

TEST_P(StoreContract, OpIdsRiseAcrossStreamsAndANewStreamStartsAtTheirHead) {
  EXPECT_EQ(Must(store_.ReserveOpIds(fence_, 100)), OpId{1});
  const StreamId second = Must(store_.CreateStream());
  EXPECT_GT(second, stream_);
  EXPECT_THAT(Must(Read()->Upkeep(second)), Optional(StreamUpkeep{OpId{101}, kNoOp, OpId{100}}));
  EXPECT_EQ(Must(store_.ReserveOpIds(Must(store_.AcquireLease(second, 10s)), 5)), OpId{101});
  EXPECT_EQ(Must(store_.ReserveOpIds(fence_, 1)), OpId{106});
}

TEST_P(StoreContract, RowsAreReadAndScannedByKey) {
  const std::string odd("a\0\xff", 3);
  ASSERT_OK(Write({.rows = {{{kTable, "b"}, "old", kNew},
                            {{kTable, odd}, "1", kNew},
                            {{kTable, ""}, "0", kNew},
                            {{TableId{2}, "a"}, "x", kNew},
                            {{kTable, "c"}, "3", kNew}}}));
  ASSERT_OK(Write({.rows = {{{kTable, "c"}, ""}, {{kTable, "b"}, "2"}}}));

  const std::array<RowId, 4> ids = {{{kTable, "c"}, {kTable, "b"}, {kTable, odd}, {kTable, "b"}}};
  EXPECT_THAT(Must(Read()->Rows(stream_, ids, SIZE_MAX)), ElementsAre("", "2", "1", "2"));
  const auto state = [](const char* text) { return Field(&RowRecord::state, text); };
  EXPECT_THAT(Must(Read()->ScanRows(stream_, {kTable, ""}, 2)), ElementsAre(state("0"), state("1")));
  EXPECT_THAT(Must(Read()->ScanRows(stream_, {kTable, "a"}, 9)),
              ElementsAre(Field(&RowRecord::key, odd), state("2")));
  EXPECT_THAT(Must(Read()->ScanRows(Must(store_.CreateStream()), {kTable, ""}, 9)), IsEmpty());
}

TEST_P(StoreContract, ReadingRowsStopsAtItsBudget) {
  const std::string state(1000, 's');
  std::vector<std::string> keys(200);
  Commit commit;
  std::vector<RowId> ids;
  for (std::string& key : keys) {
    key = std::to_string(ids.size());
    commit.rows.push_back({ids.emplace_back(RowId{kTable, key}), state, kNew});
  }
  ASSERT_OK(Write(commit));
  const auto read = std::ranges::count(Must(Read()->Rows(stream_, ids, 5000)), state);
  EXPECT_GE(read, 5);
  EXPECT_LT(read, 100);
}

TEST_P(StoreContract, ChunkRangesPassOverHollowChunksButTheFirst) {
  ASSERT_OK(Write(
      {.buckets = {MakeAppend(kA, {MakeChunk(0, 10), MakeChunk(10, 20, OpKind::kMove),
                                   MakeChunk(20, 30, OpKind::kMove), MakeChunk(30, 40), MakeChunk(40, 50)}),
                   MakeAppend(kB, {MakeChunk(0, 15)})}}));
  EXPECT_THAT(LastOps(kA, 0, 50), ElementsAre(10, 40, 50));
  EXPECT_THAT(LastOps(kA, 10, 40), ElementsAre(20, 40));
  EXPECT_THAT(LastOps(kA, 25, 26), ElementsAre(30));
  EXPECT_THAT(LastOps(kA, 30, 41), ElementsAre(40, 50));
  EXPECT_THAT(LastOps(kA, 50, 99), IsEmpty());
  EXPECT_THAT(LastOps(kA, 0, 50, /*max_bytes=*/1), ElementsAre(10));

  ASSERT_LT(kB, kA);
  const std::array<ChunkRange, 2> ranges = {{{kB, kNoOp, kLastOp}, {kA, kNoOp, kLastOp}}};
  EXPECT_EQ(Must(Read()->Chunks(ranges, SIZE_MAX)).at(1).size(), 3U);
  EXPECT_EQ(Must(Read()->Chunks(ranges, 1)).size(), 1U);
}

TEST_P(StoreContract, ABucketIsListedAtItsLastChangeOnly) {
  ASSERT_OK(Write({.buckets = {MakeAppend(kA, {MakeChunk(0, 1)}), MakeAppend(kB, {MakeChunk(0, 2)})}}));
  ASSERT_OK(Write({.buckets = {MakeAppend(kA, {MakeChunk(1, 3)})}}));
  EXPECT_THAT(AllBuckets(store_, stream_), ElementsAre(kB, kA));
  EXPECT_THAT(Must(Read()->ChangedBuckets(stream_, OpId{2}, 9)),
              ElementsAre(Field(&BucketChange::last_op, OpId{3})));
  EXPECT_EQ(Must(Read()->ChangedBuckets(stream_, kNoOp, 1)).size(), 1U);
  EXPECT_THAT(AllBuckets(store_, Must(store_.CreateStream())), IsEmpty());
}

TEST_P(StoreContract, ALookupGivesEachRowsNewestEntry) {
  ASSERT_OK(Write({.parameters = {{{kLookup, kRow1, OpId{1}}, "old"},
                                  {{kLookup, kRow2, OpId{2}}, "other"},
                                  {{kLookup, kRow1, OpId{3}}, "new"},
                                  {{LookupId::Of(kIndex, "y"), kRow1, OpId{4}}, "elsewhere"},
                                  {{kLookup, kRow2, OpId{5}}, ""}}}));
  EXPECT_THAT(Lookup(2), UnorderedElementsAre("old", "other"));
  EXPECT_THAT(Lookup(4), UnorderedElementsAre("new", "other"));
  EXPECT_THAT(Lookup(5), ElementsAre("new"));
  EXPECT_EQ(Read()->Lookups(std::array{LookupQuery{kLookup}}, OpId{4}, 1).status().code(), Code::kLimit);

  const LookupId other = LookupId::Of(kIndex, "y");
  const std::array<LookupQuery, 4> queries = {{{kLookup, kRow2}, {other, kRow1}, {other, kRow2}, {other}}};
  const auto only = [](const Digest& row, const char* values) { return ElementsAre(LookupRow{row, values}); };
  EXPECT_THAT(
      Must(Read()->Lookups(queries, OpId{4}, 3)),
      ElementsAre(only(kRow2, "other"), only(kRow1, "elsewhere"), IsEmpty(), only(kRow1, "elsewhere")));

  const PartitionId partition = Must(Read()->Partitions(stream_)).at(0);
  const auto entries = Must(Read()->ScanParameters(stream_, partition, OpId{1}, OpId{4}, 2));
  ASSERT_EQ(entries.size(), 2U);
  EXPECT_EQ(entries[1].id, (ParameterId{kLookup, kRow1, OpId{3}}));
  EXPECT_FALSE(entries[1].tombstone);
  EXPECT_TRUE(AllParameters(store_, stream_).back().tombstone);
}

TEST_P(StoreContract, ParametersAreDeletedByIdAndByRange) {
  Commit commit;
  for (uint64_t op = 1; op <= 6; ++op)
    commit.parameters.push_back({{kLookup, op % 2 == 0 ? kRow2 : kRow1, OpId{op}}, "v"});
  ASSERT_OK(Write(commit));

  const std::array<ParameterHistory, 1> histories = {{{kLookup, {{kRow1, OpId{5}}, {kRow2, OpId{2}}}}}};
  EXPECT_TRUE(Must(Read()->HasParameters(histories)));
  EXPECT_EQ(Must(store_.DeleteParameters(stream_, histories)), 2U);
  EXPECT_FALSE(Must(Read()->HasParameters(histories)));
  ASSERT_OK(store_.DeleteParameters(stream_, std::array{commit.parameters[0].id, commit.parameters[3].id}));

  std::vector<uint64_t> left;
  for (const ParameterChange& entry : AllParameters(store_, stream_)) left.push_back(Number(entry.id.op));
  EXPECT_THAT(left, ElementsAre(2, 5, 6));
  EXPECT_THAT(Lookup(4), ElementsAre("v"));
}

TEST_P(StoreContract, StreamUpkeepOnlyRises) {
  ASSERT_OK(store_.RaiseUpkeep(stream_, {OpId{5}, OpId{6}, OpId{7}}));
  ASSERT_OK(store_.RaiseUpkeep(stream_, {OpId{9}, OpId{1}, kNoOp}));
  EXPECT_THAT(Must(Read()->Upkeep(stream_)), Optional(StreamUpkeep{OpId{9}, OpId{6}, OpId{7}}));
}

TEST_P(StoreContract, AnEditNeedsTheNextVersionAndSwapsWholeChunks) {
  ASSERT_OK(Write({.buckets = {MakeAppend(kA, {MakeChunk(0, 1), MakeChunk(1, 2, OpKind::kMove),
                                               MakeChunk(2, 3), MakeChunk(3, 4), MakeChunk(4, 5)})}}));
  const Chunk merged = MakeChunk(1, 3, OpKind::kMove);
  const Chunk rewritten = MakeChunk(3, 4, OpKind::kPut, "[]");
  BucketEdit edit{kA,
                  {2, OpId{3}, OpId{4}, 5, 6, 7, clock_.Now(), clock_.Now() - 1s, true},
                  {{OpId{1}, OpId{3}, {merged}}, {OpId{3}, OpId{4}, {rewritten}}}};
  EXPECT_FALSE(Edit(edit));
  EXPECT_FALSE(Edit({kB, {.version = 1}}));
  EXPECT_EQ(AllChunks(store_, kA).size(), 5U);

  edit.upkeep.version = 1;
  EXPECT_TRUE(Edit(edit));
  EXPECT_FALSE(Edit(edit));
  EXPECT_THAT(AllChunks(store_, kA), ElementsAre(MakeChunk(0, 1), merged, rewritten, MakeChunk(4, 5)));
  EXPECT_THAT(Must(Read()->Upkeep(std::array{kA, kB})), ElementsAre(edit.upkeep, BucketUpkeep()));
}

TEST_P(StoreContract, TheQueueFollowsNextCheck) {
  ASSERT_OK(Write({.buckets = {MakeAppend(kA, {MakeChunk(0, 1)}), MakeAppend(kB, {MakeChunk(0, 2)})}}));
  const Time now = clock_.Now();
  ASSERT_TRUE(Edit({kA, {.version = 1, .next_check = now}}));
  ASSERT_TRUE(Edit({kB, {.version = 1, .next_check = now + 1s}}));
  ASSERT_TRUE(Edit({kA, {.version = 2, .next_check = now + 2s}}));
  EXPECT_THAT(Must(Read()->Queue({}, 9)),
              ElementsAre(QueuedBucket{now + 1s, kB}, QueuedBucket{now + 2s, kA}));
  EXPECT_THAT(Must(Read()->Queue({now + 1s, kB}, 1)), ElementsAre(QueuedBucket{now + 2s, kA}));
  ASSERT_TRUE(Edit({kB, {.version = 2}}));
  EXPECT_EQ(Must(Read()->Queue({}, 9)).size(), 1U);
}

TEST_P(StoreContract, PurgingLeavesNothingOfOneThingAndAllOfTheOthers) {
  const BucketId kept = BucketId::Of(DefinitionId{8}, "a");
  const LookupId kept_lookup = LookupId::Of(DefinitionId{9}, "a");
  const TableId kept_table{Number(kTable) + 1};
  Commit commit{.configs = {{ConfigId{1}}, {ConfigId{2}}},
                .tables = {{kTable}, {kept_table}},
                .rows = {{{kTable, "k"}, "v", kNew}, {{kept_table, "k"}, "v", kNew}},
                .buckets = {MakeAppend(kA, {MakeChunk(0, 1, OpKind::kMove), MakeChunk(1, 2)}),
                            MakeAppend(kept, {MakeChunk(0, 3)})},
                .parameters = {{{kept_lookup, kRow1, OpId{4}}, "v"}}};
  // More than a store deletes at once.
  for (uint64_t op = 5; op < 10'100; ++op) commit.parameters.push_back({{kLookup, {op, op}, OpId{op}}, "v"});
  ASSERT_OK(Write(commit));
  ASSERT_TRUE(Edit({kA, {.version = 1, .next_check = clock_.Now()}}));

  while (!Must(store_.PurgeDefinition(stream_, kBuckets)) || !Must(store_.PurgeDefinition(stream_, kIndex)) ||
         !Must(store_.PurgeTable(stream_, kTable))) {
  }
  ASSERT_OK(store_.DeleteConfig(stream_, ConfigId{1}));
  EXPECT_FALSE(Edit({kA, {.version = 1}}));
  EXPECT_THAT(Must(Read()->Queue({}, 9)), IsEmpty());
  EXPECT_THAT(AllChunks(store_, kA), IsEmpty());
  EXPECT_THAT(Lookup(9), IsEmpty());
  EXPECT_THAT(Must(Read()->ScanRows(stream_, {kTable}, 9)), IsEmpty());

  EXPECT_THAT(Must(Read()->Configs(stream_)), ElementsAre(ConfigRecord{ConfigId{2}}));
  EXPECT_THAT(Must(Read()->Tables(stream_)), ElementsAre(TableRecord{kept_table}));
  EXPECT_THAT(AllBuckets(store_, stream_), ElementsAre(kept));
  EXPECT_EQ(AllChunks(store_, kept).size(), 1U);
  EXPECT_EQ(AllParameters(store_, stream_).size(), 1U);
  EXPECT_EQ(Must(Read()->ScanRows(stream_, {kept_table}, 9)).size(), 1U);
}

TEST_P(StoreContract, ADeletedStreamTakesNoMoreWrites) {
  const StreamId other = Must(store_.CreateStream());
  for (int times = 0; times < 2; ++times) ASSERT_OK(store_.DeleteStream(stream_));
  ASSERT_OK(store_.RaiseUpkeep(stream_, {OpId{9}}));
  EXPECT_EQ(Write({}).code(), Code::kFenced);
  EXPECT_THAT(Must(Read()->Streams()), ElementsAre(StreamRecord{other}));
  EXPECT_EQ(Must(Read()->Upkeep(stream_)), std::nullopt);
}

TEST_P(StoreContract, WriteCheckpointsNeverGoBackAndOnlyRequestedOnesExpire) {
  const ClientId ann = ClientId::Of("ann", "phone");
  const ClientId bob = ClientId::Of("bob", "phone");
  const auto save = [&](std::vector<WriteCheckpointRequest> requests, const char* position) {
    return Must(store_.SaveWriteCheckpoints(requests, {position}));
  };
  EXPECT_THAT(save({{ann}, {bob, 10}, {ann}}, "1"), ElementsAre(1, 10, 2));
  clock_.Advance(1min);
  EXPECT_THAT(save({{bob, 4}, {ann, 7}, {ann}}, "2"), ElementsAre(10, 7, 8));
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(bob)), (WriteCheckpoint{10, {"1"}}));

  EXPECT_EQ(Must(store_.ExpireWriteCheckpoints(clock_.Now(), 9)), 0U);
  EXPECT_EQ(Must(store_.ExpireWriteCheckpoints(clock_.Now() + 1s, 9)), 1U);
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(bob)), WriteCheckpoint());
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(ann)), (WriteCheckpoint{8, {"2"}}));
}

TEST_P(StoreContract, AWelcomeLeavesAnEarlierWriteCheckpointAlone) {
  const ClientId known = ClientId::Of("ann", "phone");
  const ClientId unknown = ClientId::Of("bob", "phone");
  Must(store_.SaveWriteCheckpoints(std::array{WriteCheckpointRequest{known}}, {"1"}));
  const std::array welcomes = {WriteCheckpointRequest{known, 500, /*only_if_new=*/true},
                               WriteCheckpointRequest{unknown, 500, /*only_if_new=*/true}};
  EXPECT_THAT(Must(store_.SaveWriteCheckpoints(welcomes, {"2"})), ElementsAre(1, 500));
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(known)), (WriteCheckpoint{1, {"1"}}));
  EXPECT_EQ(Must(Read()->WriteCheckpointOf(unknown)), (WriteCheckpoint{500, {"2"}}));
}

TEST_P(StoreContract, TheListenerHearsOfWhatIsAlreadyVisible) {
  struct Listener : StoreListener {
    void OnCommit(const Commit& /*commit*/) override {
      checkpoint = Must(Must(store->Read())->Streams()).at(0).checkpoint.op;
    }
    void OnCheckpoint() override { ADD_FAILURE() << "no other process has written"; }
    void OnReconnect() override {}
    void OnWriteCheckpoints(std::span<const ClientId> clients) override {
      number = Must(Must(store->Read())->WriteCheckpointOf(clients[0])).number;
    }
    Store* store = nullptr;
    OpId checkpoint{};
    uint64_t number = 0;
  } listener;
  listener.store = &store_;
  store_.Listen(&listener);
  ASSERT_OK(Write({.stream = {.checkpoint = {OpId{4}}}}));
  Must(store_.SaveWriteCheckpoints(std::array{WriteCheckpointRequest{ClientId::Of("u", "c")}}, {}));
  store_.Listen(nullptr);
  EXPECT_EQ(listener.checkpoint, OpId{4});
  EXPECT_EQ(listener.number, 1U);
}

// A store may take another path for large commits, so both sizes are tried.
TEST_P(StoreContract, AReaderSeesAllOfACommitOrNone) {
  constexpr uint64_t kCommits = 24;
  const std::string large(5 << 20, 'x');
  std::jthread writer([&] {
    for (uint64_t op = 1; op <= kCommits; ++op) {
      const std::string key = std::to_string(op);
      EXPECT_OK(Write(
          {.stream = {.checkpoint = {OpId{op}}},
           .rows = {{{kTable, key}, "v", kNew},
                    {{TableId{2}, "padding"}, op % 3 == 0 ? std::string_view("small") : large, op == 1}},
           .buckets = {MakeAppend(kA, {MakeChunk(op - 1, op)})}}));
    }
  });
  for (uint64_t op = 0; op < kCommits && !HasFailure();) {
    const auto snapshot = Read();
    op = Number(Must(snapshot->Streams()).at(0).checkpoint.op);
    const ChunkRange range{kA, kNoOp, kLastOp};
    const std::string newest = std::to_string(op);
    const std::string next = std::to_string(op + 1);
    EXPECT_EQ(Must(snapshot->Chunks({&range, 1}, SIZE_MAX)).at(0).size(), op);
    EXPECT_EQ(Must(snapshot->Heads({&kA, 1})).at(0).last_op, OpId{op});
    EXPECT_THAT(
        Must(snapshot->Rows(stream_, std::array<RowId, 2>{{{kTable, newest}, {kTable, next}}}, SIZE_MAX)),
        ElementsAre(op == 0 ? "" : "v", ""));
  }
}

}  // namespace
}  // namespace sakia
