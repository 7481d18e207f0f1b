// The parameter compactor on the PowerSync Service's layouts, which these tests build themselves.
#include "store/powersync/powersync_store.h"

#include <random>

#include "base/random.h"
#include "compact/compactor.h"
#include "compact/parameter_compactor.h"
#include "mongodb/driver.h"
#include "testing/faulty_store.h"
#include "testing/stores.h"

namespace sakia::mongodb {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

constexpr int kOurs = 1;
constexpr int kOther = 11;  // Its collections' names begin as ours do.

struct Entry {
  int stream = kOurs;
  int index = 0;
  int lookup = 0;
  int key = 0;
  bool tombstone = false;

  auto pair() const { return std::tuple(stream, index, lookup, key); }
};

// Breaks one write of the indexes, and loses all later ones.
class Crashing final : public ParameterIndexes {
 public:
  Crashing(ParameterIndexes& inner, int write, Fault fault) : inner_(inner), left_(write), fault_(fault) {}

  Result<std::optional<StreamUpkeep>> Upkeep() override { return inner_.Upkeep(); }
  Result<std::vector<PartitionId>> Partitions() override { return inner_.Partitions(); }
  Result<Page> Scan(PartitionId partition, OpId after, OpId through, size_t limit) override {
    return inner_.Scan(partition, after, through, limit);
  }
  Result<bool> Has(std::span<const ParameterHistory> histories) override { return inner_.Has(histories); }

  Status RaiseUpkeep(const StreamUpkeep& upkeep) override {
    if (left_-- > 0) return inner_.RaiseUpkeep(upkeep);
    if (fault_ == Fault::kReplyLost) Must(inner_.RaiseUpkeep(upkeep));
    return Crashed();
  }
  Result<uint64_t> Delete(std::span<const ParameterHistory> histories) override { return Attempt(histories); }
  Status Delete(std::span<const ParameterId> entries) override { return Attempt(entries); }

 private:
  static Status Crashed() { return Error(Code::kUnavailable, "crashed"); }

  template <typename Item>
  auto Attempt(std::span<const Item> items) -> decltype(std::declval<ParameterIndexes>().Delete(items)) {
    if (left_-- > 0) return inner_.Delete(items);
    if (fault_ != Fault::kWriteLost)
      Must(inner_.Delete(items.subspan(fault_ == Fault::kTorn ? items.size() / 2 : 0)));
    return Crashed();
  }

  ParameterIndexes& inner_;
  int left_;
  Fault fault_;
};

// The parameter is the storage version.
class PowerSyncLayout : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (address_.uri.empty()) GTEST_SKIP() << "SAKIA_TEST_MONGODB names no server";
    database_ = Must(Database::Make(address_));
    session_ = Must(Session::Start(*database_));
    store_ = Must(OpenPowerSyncStore(address_, /*dry_run=*/false));
    const Document index =
        shared() ? Document("key.g", 1, "lookup", 1, "_id", 1) : Document("lookup", 1, "key", 1, "_id", -1);
    for (const Entry& entry : {Entry{kOurs, 0}, Entry{kOurs, 1}, Entry{kOther, 0}}) {
      collections_.insert(CollectionOf(entry));
      Must(session_->Write(Document("createIndexes", Text{CollectionOf(entry)}, "indexes",
                                    List::Of(Document("key", index, "name", "lookup")))));
    }
    Reset();
  }

  void TearDown() override {
    if (session_) Must(session_->Write(Document("dropDatabase", 1)));
  }

  static bool shared() { return GetParam() < 3; }
  static std::string CollectionOf(const Entry& entry) {
    return shared() ? "bucket_parameters" : fmt::format("parameter_index_{}_{}", entry.stream, entry.index);
  }

  void Reset() {
    written_.clear();
    for (const std::string& name : collections_)
      Must(session_->Write(Verb::kDelete, name, List::Of(Delete({}))));
    Document ours("state", "ACTIVE");
    if (GetParam() > 1) ours.Add("storage_version", GetParam());
    Must(session_->Write(Verb::kUpdate, "sync_rules",
                         List::Of(Replace(kOurs, ours), Replace(kOther, Document("state", "PROCESSING")))));
  }

  void SetOnStream(const Document& fields) {
    Must(session_->Write(Verb::kUpdate, "sync_rules",
                         List::Of(Update(Document("_id", kOurs), Document("$set", fields)))));
  }

  void SetCheckpoint(uint64_t op) {
    checkpoint_ = op;
    SetOnStream(shared() ? Document("last_checkpoint", op)
                         : Document("sync_configs",
                                    List::Of(Document("state", "PROCESSING", "last_checkpoint", op + 9),
                                             Document("state", "ACTIVE", "last_checkpoint", op))));
  }

  // Puts the checkpoint a little before the last of them.
  void Scribble(std::mt19937_64& random, int count, int keys = 4) {
    std::map<std::string, List> inserts;
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    for (int i = 0; i < count; ++i) {
      const Entry entry = below(6) == 0 ? Entry{kOther, 0, 0, below(keys), below(3) == 0}
                                        : Entry{kOurs, below(2), below(2), below(keys), below(3) == 0};
      written_.push_back(entry);
      Document key = shared() ? Document("g", entry.stream) : Document();
      key.Add("t", 7, "k", entry.key);
      const std::string lookup = fmt::format("{} {}", shared() ? entry.index : 0, entry.lookup);
      inserts[CollectionOf(entry)].Add(Document("_id", written_.size(), "key", key, "lookup", lookup,
                                                "bucket_parameters",
                                                entry.tombstone ? List() : List::Of(Document("p", i))));
    }
    for (const auto& [name, documents] : inserts) Must(session_->Write(Verb::kInsert, name, documents));
    SetCheckpoint(written_.size() - 3);
  }

  std::set<uint64_t> Stored() {
    std::set<uint64_t> ops;
    for (const std::string& name : collections_)
      Must(session_->Each(Find(name, {}),
                          [&](Fields entry) { return ops.insert(entry.Integer("_id")).second; }));
    return ops;
  }

  uint64_t Setting(const std::string& name) {
    const Document reply = Must(session_->Run(Find("sync_rules", Document("_id", kOurs))));
    return reply.fields().Integer(("cursor.firstBatch.0.parameter_compaction." + name).c_str());
  }

  // The entries among `ops` that a reader at `checkpoint` gets, of our stream.
  std::set<uint64_t> Visible(const std::set<uint64_t>& ops, uint64_t checkpoint) const {
    std::map<std::tuple<int, int, int, int>, uint64_t> newest;
    for (const uint64_t op : ops) {
      if (op <= checkpoint && written_[op - 1].stream == kOurs) newest[written_[op - 1].pair()] = op;
    }
    std::set<uint64_t> visible;
    for (const auto& [pair, op] : newest) {
      if (!written_[op - 1].tombstone) visible.insert(op);
    }
    return visible;
  }

  std::set<uint64_t> Written() const {
    std::set<uint64_t> ops;
    for (uint64_t op = 1; op <= written_.size(); ++op) ops.insert(op);
    return ops;
  }

  void ExpectFinished() {
    std::set<uint64_t> expected = Visible(Written(), checkpoint_ - 1);
    for (const uint64_t op : Written()) {
      if (op >= checkpoint_ || written_[op - 1].stream != kOurs) expected.insert(op);
    }
    EXPECT_EQ(Stored(), expected);
    EXPECT_EQ(Setting("compacted_before"), checkpoint_);
  }

  Status Compact(ForeignStore& store, const ParameterOptions& options = {}, int crash_at = INT_MAX,
                 Fault fault = {}) {
    const ForeignStore::Serving serving = Must(store.Latest()).value();
    const auto indexes = Must(store.IndexesOf(serving.stream));
    Crashing crashing(*indexes, crash_at, fault);
    stats_ = {};
    return CompactParameters(
        crashing, serving.through, options, ManualClock(), [] { return Status(); }, stats_);
  }

  const MongoOptions address_ = TestMongoDatabase(fmt::format("official_{:x}", RandomNumber()));
  std::unique_ptr<Database> database_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<ForeignStore> store_;
  std::set<std::string> collections_;
  std::vector<Entry> written_;  // By op id, from one.
  uint64_t checkpoint_ = 0;
  ParameterStats stats_;
};

INSTANTIATE_TEST_SUITE_P(Versions, PowerSyncLayout, ::testing::Values(1, 3));

TEST_P(PowerSyncLayout, SurvivesAFaultAtEveryWrite) {
  for (const Fault fault : {Fault::kTorn, Fault::kWriteLost, Fault::kReplyLost}) {
    for (int write = 0; !HasFailure(); ++write) {
      SCOPED_TRACE(::testing::Message() << "fault " << Number(fault) << " at write " << write);
      std::mt19937_64 random(Number(fault));
      const ParameterOptions options{9, fault == Fault::kWriteLost ? 1000U : 1U, Duration::zero()};
      Reset();
      Scribble(random, 20);
      if (fault != Fault::kReplyLost) Must(Compact(*store_));
      Scribble(random, 25);
      const std::set<uint64_t> before = Stored();
      const bool survived = Compact(*store_, options, write, fault).ok();
      const std::set<uint64_t> after = Stored();
      EXPECT_EQ(Visible(after, checkpoint_), Visible(Written(), checkpoint_));
      EXPECT_TRUE(after == before || Setting("checkpoint_changes_invalid_before") == checkpoint_);
      ASSERT_OK(Compact(*store_, options));
      ExpectFinished();
      if (!survived) continue;
      ASSERT_GT(write, 5);
      break;
    }
  }
}

TEST_P(PowerSyncLayout, ADryRunCountsWhatARealOneDeletesAndWritesNothing) {
  std::mt19937_64 random(GetParam());
  for (int round = 0; round < 2; ++round) {
    Scribble(random, 6000, 400);
    const std::set<uint64_t> before = Stored();
    const uint64_t position = Setting("compacted_before");
    ASSERT_OK(Compact(*Must(OpenPowerSyncStore(address_, /*dry_run=*/true)), {2000, 50}));
    const uint64_t foretold = stats_.deleted;
    EXPECT_EQ(Stored(), before);
    EXPECT_EQ(Setting("compacted_before"), position);
    ASSERT_OK(Compact(*store_));
    ExpectFinished();
    EXPECT_EQ(before.size() - Stored().size(), foretold);
    EXPECT_LE(stats_.scanned, 6000U);
  }
}

TEST_P(PowerSyncLayout, APassThatDeletesNothingLeavesTheFenceAloneAndNeitherFieldGoesBack) {
  SetCheckpoint(5);
  ASSERT_OK(Compactor(*store_, {}, Compactor::Mode::kOnce, SystemClock()).Wait(10min, {}).value());
  EXPECT_EQ(Setting("compacted_before"), 5U);
  EXPECT_EQ(Setting("checkpoint_changes_invalid_before"), 0U);

  SetOnStream(Document("parameter_compaction.checkpoint_changes_invalid_before", 900));
  std::mt19937_64 random(GetParam());
  Scribble(random, 50);
  ASSERT_OK(Compact(*store_));
  ASSERT_GT(stats_.deleted, 0U);
  EXPECT_EQ(Setting("checkpoint_changes_invalid_before"), 900U);
}

TEST_P(PowerSyncLayout, WhatItDoesNotKnowIsRefused) {
  EXPECT_FALSE(Must(store_->Latest()).has_value());
  SetOnStream(Document("storage_version", 4));
  EXPECT_THAT(store_->Latest().status().message(), HasSubstr("in version 4"));
  Must(session_->Write(Document("drop", "sync_rules")));
  EXPECT_THAT(store_->Latest().status().message(), HasSubstr("has no `sync_rules`"));
}

}  // namespace
}  // namespace sakia::mongodb
