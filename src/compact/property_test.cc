// Seeded histories, compacted by compactors that die at each of their writes in turn, or get in each other's
// way.
#include <algorithm>

#include "compact/bucket_queue.h"
#include "compact/parameter_compactor.h"
#include "testing/faulty_store.h"
#include "testing/served_history.h"

namespace sakia {
namespace {

using Take = BucketQueue::Take;

const Pace kNoPause = [] { return Status(); };

// The seed also picks the limits, which are tiny so that short histories cross them all.
struct Limits {
  explicit Limits(uint64_t seed) {
    std::mt19937_64 random(seed);
    parameters = {1 + (random() % 9), seed % 2 == 0 ? 1U : 1000U, Duration::zero()};
    buckets.limits = {1 + (random() % 40), 1 + (random() % 600)};
    buckets.discovery_batch = 1 + (random() % 3);
    buckets.lease_batch = 1 + (random() % 3);
  }

  ParameterOptions parameters;
  BucketOptions buckets;
};

Status Compact(Store& store, OpId checkpoint, const Limits& limits) {
  SAKIA_ASSIGN(std::optional<CompactionTarget> target, LatestTarget(store));
  target->checkpoint = checkpoint;
  ParameterStats parameter_stats;
  SAKIA_TRY(CompactParameters(*IndexesOf(store, target->stream), checkpoint, limits.parameters, ManualClock(),
                              kNoPause, parameter_stats));
  BucketStats bucket_stats;
  BucketQueue queue(store, *target, limits.buckets, kNoPause, bucket_stats);
  SAKIA_TRY(queue.Discover());
  return queue.Drain(Take::kAll);
}

// A history, and all that was in the store before compaction touched it.
class Rig {
 public:
  Rig(const std::string& kind, uint64_t seed) : owner_(kind), limits_(seed) {
    std::mt19937_64 random(seed);
    Extend(random);
    // Part of the history is compacted already, so that a pass has older chunks and entries to deal with.
    Must(Compact(store(), history_.checkpoints().back(), limits_));
    Extend(random);
    const std::vector<OpId> checkpoints = history_.checkpoints();
    target_ = checkpoints[checkpoints.size() - 1 - (random() % 3)];
  }

  Store& store() const { return *owner_.store; }
  OpId target() const { return target_; }
  OpId latest() const { return history_.checkpoints().back(); }
  const Limits& limits() const { return limits_; }

  // What must hold after every write.
  void ExpectSound(OpId newest_target) {
    for (const auto& [bucket, original] : ops_) ExpectSoundBucket(bucket, original, newest_target);
    const auto snapshot = Must(store().Read());
    const OpId fence = Must(snapshot->Upkeep(history_.stream()))->checkpoint_changes_invalid_before;
    EXPECT_LE(fence, newest_target);
    for (const auto& [when, values] : lookups_) {
      if (when.first >= fence) {
        EXPECT_EQ(Lookup(when.second, when.first), values) << "at " << Number(when.first);
      }
    }
  }

  // What must hold once a run has ended.
  void ExpectFinished(OpId target) {
    ExpectSound(target);
    for (const auto& [bucket, original] : ops_) {
      std::vector<OwnedOp> ops = AllOps(store(), bucket);
      std::erase_if(ops, [&](const OwnedOp& op) { return op.id > target; });
      EXPECT_EQ(std::ranges::count(ops, OpKind::kPut, &OwnedOp::kind), Reduce(original, target).rows.size());
      const auto first =
          std::ranges::find_if(ops, [](const OwnedOp& op) { return op.kind != OpKind::kClear; });
      EXPECT_TRUE(first == ops.end() || first->kind == OpKind::kPut) << "a leading run is left";
      const bool has_later_ops = original.back().id > target;
      EXPECT_TRUE(has_later_ops || !Must(Must(store().Read())->Upkeep({&bucket, 1}))[0].next_check);
    }
    std::set<std::pair<LookupId, Digest>> seen;
    for (const auto& [id, tombstone, supersedes] : AllParameters(store(), history_.stream())) {
      if (id.op > target) continue;
      EXPECT_FALSE(tombstone);
      EXPECT_TRUE(seen.emplace(id.lookup, id.row).second) << "a superseded entry is left";
    }
  }

 private:
  static BucketContent Reduce(const std::vector<OwnedOp>& ops, OpId through, OpId after = kNoOp,
                              BucketContent start = {}) {
    for (const OwnedOp& op : ops) {
      if (op.id > after && op.id <= through) start.Apply(op);
    }
    return start;
  }

  void Extend(std::mt19937_64& random) {
    history_.Scribble(random, 70);
    history_.Commit();
    history_.Scribble(random, 4);  // Some ops may lie past the last checkpoint.
    history_.Flush();

    for (const BucketId& bucket : AllBuckets(store(), history_.stream())) {
      std::vector<OwnedOp>& original = ops_[bucket];
      for (const OwnedOp& op : AllOps(store(), bucket)) {
        if (original.empty() || op.id > original.back().id) original.push_back(op);
      }
    }
    for (const ParameterChange& entry : AllParameters(store(), history_.stream())) {
      for (const OpId checkpoint : history_.checkpoints()) {
        if (checkpoint > recorded_through_)
          lookups_[{checkpoint, entry.id.lookup}] = Lookup(entry.id.lookup, checkpoint);
      }
    }
    recorded_through_ = latest();
  }

  std::multiset<std::string> Lookup(const LookupId& lookup, OpId at) const {
    const std::vector<std::string> values = ValuesUnder(store(), lookup, at);
    return {values.begin(), values.end()};
  }

  // From every position, at the oldest and newest checkpoints that can be served.
  void ExpectSoundBucket(const BucketId& bucket, const std::vector<OwnedOp>& original, OpId target) {
    const std::vector<OwnedOp> compacted = AllOps(store(), bucket);
    for (const OwnedOp& op : original) {
      if (op.id > target) {
        EXPECT_THAT(compacted, ::testing::Contains(op));
      }
    }
    const OpId valid_from = Must(Must(store().Read())->Upkeep({&bucket, 1}))[0].valid_from;
    const std::vector<OpId> checkpoints = history_.checkpoints();
    for (const OpId checkpoint : {*std::ranges::lower_bound(checkpoints, valid_from), latest()}) {
      const BucketContent expected = Reduce(original, checkpoint);
      BucketContent held;
      EXPECT_TRUE(Reduce(compacted, checkpoint) == expected) << "from the start";
      for (size_t i = 0; i < original.size() && original[i].id <= checkpoint; ++i) {
        held.Apply(original[i]);
        EXPECT_TRUE(Reduce(compacted, checkpoint, original[i].id, held) == expected)
            << "from " << Number(original[i].id);
      }
    }
  }

  TestStore owner_;
  History history_{*owner_.store};
  const Limits limits_;
  OpId target_{};
  OpId recorded_through_{};
  std::map<BucketId, std::vector<OwnedOp>> ops_;
  std::map<std::pair<OpId, LookupId>, std::multiset<std::string>> lookups_;
};

class CompactionProperties : public ::testing::TestWithParam<std::string> {
 protected:
  static uint64_t Seeds(uint64_t in_memory) { return SeedCount(GetParam(), in_memory); }
};

SAKIA_TEST_ON_EVERY_STORE(CompactionProperties);

TEST_P(CompactionProperties, SurvivesAFaultAtEveryWrite) {
  for (uint64_t seed = 0; seed < Seeds(12); ++seed) {
    for (const Fault fault : {Fault::kTorn, Fault::kWriteLost, Fault::kReplyLost}) {
      // The other two leave states that a slower store could not get wrong on its own.
      if (fault != Fault::kTorn && GetParam() != "memory") break;
      for (uint64_t write = 0; !HasFailure(); ++write) {
        SCOPED_TRACE(::testing::Message()
                     << "seed " << seed << ", fault " << Number(fault) << " at write " << write);
        Rig rig(GetParam(), seed);
        FaultyStore faulty(rig.store(), seed + write);
        faulty.CrashAt(write, fault);
        const bool survived = Compact(faulty, rig.target(), rig.limits()).ok();
        rig.ExpectSound(rig.target());
        ASSERT_OK(Compact(rig.store(), rig.target(), rig.limits()));
        rig.ExpectFinished(rig.target());
        if (!survived) continue;
        ASSERT_GT(write, 3U);  // Otherwise there is no midway to test.
        break;
      }
    }
  }
}

// The second runs, for some writes or to its end, between any two calls that the first makes.
TEST_P(CompactionProperties, TwoAtOnceLeaveWhatOneWould) {
  for (uint64_t seed = 0; seed < Seeds(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    Rig rig(GetParam(), seed);
    FaultyStore first(rig.store());
    first.BeforeEachCall([&] {
      if (random() % 8 != 0) return;
      FaultyStore second(rig.store(), random());
      second.CrashAt(random() % 8, Fault::kTorn);
      std::ignore = Compact(second, random() % 2 == 0 ? rig.latest() : rig.target(), Limits(random()));
      rig.ExpectSound(rig.latest());
    });
    ASSERT_OK(Compact(first, rig.target(), rig.limits()));
    rig.ExpectSound(rig.latest());
    ASSERT_OK(Compact(rig.store(), rig.latest(), rig.limits()));
    rig.ExpectFinished(rig.latest());
  }
}

// Clients check their checksums and rows at every checkpoint that they complete.
TEST_P(CompactionProperties, ClientsSyncThroughIt) {
  for (uint64_t seed = 0; seed < Seeds(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    const TestStore owner(GetParam());
    History history(*owner.store);
    history.Commit();
    Hub hub(*owner.store, {"public"});  // It is told nothing, so it falls behind between refreshes.
    std::list<TestClient> clients;

    for (int round = 0; round < 60; ++round) {
      history.Scribble(random, 4);
      if (random() % 3 == 0) {
        FaultyStore faulty(*owner.store, random());
        faulty.CrashAt(random() % 20, Fault::kTorn);
        std::ignore = Compact(faulty, history.checkpoints().back(), Limits(random()));
      }
      if (random() % 2 == 0) Must(hub.Refresh());
      if (round % 10 == 0) {
        const std::string user = clients.size() % 2 == 0 ? "u0" : "u1";
        clients.emplace_back(user, ChecksAgainst(history, user)).Connect(hub);
      }
      for (TestClient& client : clients) {
        if (random() % 15 == 0) client.Connect(hub);
        for (uint64_t pulls = random() % 4; pulls > 0; --pulls) client.Pull();
      }
    }

    const OpId last = history.Commit();
    Must(hub.Refresh());
    for (size_t i = 0; TestClient & client : clients) {
      client.Sync();
      EXPECT_EQ(client.rows(), history.Expected(i++ % 2 == 0 ? "u0" : "u1", last));
    }
  }
}

}  // namespace
}  // namespace sakia
