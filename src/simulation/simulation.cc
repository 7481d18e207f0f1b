#include "simulation/simulation.h"

#include <array>
#include <deque>
#include <random>

#include "base/random.h"
#include "base/testing.h"
#include "compact/bucket_queue.h"
#include "compact/cleanup.h"
#include "compact/parameter_compactor.h"
#include "replicate/deploy.h"
#include "replicate/job.h"
#include "replicate/takeover.h"
#include "replicate/write_checkpoints.h"
#include "rules/tuples.h"
#include "simulation/model.h"
#include "sync/hub.h"
#include "testing/faulty_store.h"
#include "testing/memory_store.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

constexpr int kMostTransactions = 48;
constexpr int kMostSteps = 3000;
constexpr int kDeepestPause = 3;

std::mt19937_64& Dice() {
  static std::mt19937_64 dice;
  return dice;
}

uint64_t Below(uint64_t limit) { return Dice()() % limit; }
bool OneIn(uint64_t chances) { return Below(chances) == 0; }
// Mostly small, so that the boundaries of batches are met.
size_t SomeSize() { return size_t{1} << Below(8); }

// A paused process takes no step.
struct Process {
  std::unique_ptr<FaultyStore> store;
  bool paused = false;
};

struct ReplicatorProcess : Process {
  Fence fence;
  std::vector<std::unique_ptr<Lease>> seized;
  std::unique_ptr<Job> job;
};

struct ApiProcess : Process {
  std::unique_ptr<Hub> hub;
  std::vector<ClientId> unheard;  // Whose write checkpoints have been saved.
};

struct Device {
  Device(const FakeSource& source, const std::string& user, Outcome& outcome)
      : id(ClientId::Of(user, "device")),
        model(source, user),
        client(user, [this, user, &outcome](OpId checkpoint, const TestClient::Rows& rows) {
          EXPECT_TRUE(model.Advance(rows, client.write_checkpoint()))
              << user << " holds rows that it should not, at op " << Number(checkpoint);
          ++outcome.checkpoints;
          outcome.digest = (outcome.digest * 31) + Number(checkpoint);
        }) {}

  bool connected() const {
    const Session::Step step = client.last_step();
    return server != nullptr && step != Session::Step::kNoConfig && step != Session::Step::kEnded;
  }

  ClientId id;
  Model model;
  TestClient client;
  ApiProcess* server = nullptr;
};

class Simulation {
 public:
  Simulation(uint64_t seed, Outcome& outcome)
      : outcome_(outcome), source_(seed, kMostTransactions >> Below(3)) {
    Must(Deploy(*store_, source_, SyncConfig(0, 0)));
    for (ApiProcess& api : apis_) {
      Restart(api);
      // The first is handed each commit, as in a process that does both. That leaves no place for a pause.
      api.hub = std::make_unique<Hub>(&api == &apis_.front() ? *store_ : *api.store, Hub::Options{"public"});
    }
    store_->Listen(apis_.front().hub.get());
    for (int user = 0; user < 5; ++user) devices_.emplace_back(source_, fmt::format("r{}", user), outcome);
  }

  void Run() {
    // Otherwise most runs would spend their transactions before any client had a checkpoint.
    for (calm_ = !OneIn(4); calm_ && ServingStream(Must(ReadStreams(*store_))) == nullptr;)
      Replicate(replicators_.front());
    calm_ = false;
    while (steps_ < kMostSteps && !Replicated()) Step();
    Calm();
  }

 private:
  void Step() {
    if (::testing::Test::HasFailure()) throw std::runtime_error(fmt::format("stopped at step {}", steps_));
    ++steps_;
    const auto any = [](auto& items) -> auto& { return items[Below(items.size())]; };
    const uint64_t dice = Below(100);
    if (dice < 35) {
      Act(any(replicators_), &Simulation::Replicate);
    } else if (dice < 72) {
      Sync(any(devices_));
    } else if (dice < 74) {
      Act(uploader_, &Simulation::Upload);
    } else if (dice < 75) {
      Act(supervisor_, &Simulation::Retire);
    } else if (dice < 83) {
      Act(any(apis_), &Simulation::Poll);
    } else if (dice < 90) {
      Act(any(compactors_), &Simulation::Compact);
    } else if (dice < 91) {
      Act(deployer_, &Simulation::Redeploy);
    } else if (dice < 96) {
      source_.Release(static_cast<int>(Below(6)));
    } else {
      clock_.Advance(Duration(Below(8'000)));
    }
  }

  template <typename Kind>
  void Act(Kind& process, void (Simulation::*step)(Kind&)) {
    if (std::exchange(process.paused, true)) return;
    (this->*step)(process);
    process.paused = false;
  }

  void MaybePause() {
    if (calm_ || pauses_ == kDeepestPause || !OneIn(4 << pauses_)) return;
    ++pauses_;
    const bool is_long = OneIn(6);
    if (is_long) clock_.Advance(Lease::kDuration + Duration(Below(100'000)));
    for (uint64_t steps = Below(is_long ? 40 : 6); steps > 0; --steps) Step();
    --pauses_;
  }

  void Restart(Process& process, uint64_t most_writes = 1'000'000) {
    process.store = std::make_unique<FaultyStore>(*store_, Dice()());
    process.store->BeforeEachCall([this] { MaybePause(); });
    const auto fault = static_cast<Fault>(Below(3));
    if (!calm_) process.store->CrashAt(Below(most_writes), fault);
  }

  // Any other failure is a finding.
  void Tolerate(const Status& status) {
    if (!status.ok()) last_failure_ = status;
    outcome_.crashes += status.code() == Code::kUnavailable ? 1 : 0;
    if (status.code() != Code::kUnavailable && status.code() != Code::kFenced &&
        status.code() != Code::kStale)
      Must(status);
  }

  void Replicate(ReplicatorProcess& process) {
    const bool was_running = process.job != nullptr;
    const Status status = was_running ? StepJob(process) : StartJob(process);
    if (process.job && !process.seized.empty() && process.job->applier->is_active()) {
      process.seized.clear();
      ++outcome_.takeovers;
    }
    if (status.ok()) return;
    Tolerate(JudgeFailure(*store_, process.fence, status));
    outcome_.fenced_jobs += was_running && status.code() == Code::kFenced ? 1 : 0;
    process.job.reset();
    process.seized.clear();
    if (status.code() == Code::kStale || OneIn(2)) std::ignore = store_->RenewLease(process.fence, 0s);
  }

  Status StartJob(ReplicatorProcess& process) {
    const std::vector<StreamRecord> streams = Must(ReadStreams(*store_));
    const StreamRecord* serving = ServingStream(streams);
    const StreamId stream = (serving != nullptr && !calm_ && OneIn(2) ? serving : NewestStream(streams))->id;
    SAKIA_ASSIGN(process.fence, store_->AcquireLease(stream, Lease::kDuration, Claim::kOnceFree));
    const auto seize = [&process, stream]() -> Status {
      SAKIA_ASSIGN(process.seized, FreezeOlderThan(*process.store, stream));
      return {};
    };
    Restart(process, 30);
    const Applier::Options options{.max_batch_bytes = SomeSize() << 8,
                                   .idle_commit_interval = Duration(Below(2) * 2000),
                                   .heartbeat_interval = Duration::zero(),
                                   .before_takeover = seize,
                                   .single_threaded = true};
    SAKIA_ASSIGN(process.job, Job::Start(*process.store, source_, process.fence, options, clock_, {}));
    return {};
  }

  Status StepJob(ReplicatorProcess& process) {
    Job& job = *process.job;
    for (const auto& lease : process.seized)
      std::ignore = store_->RenewLease(lease->fence(), Lease::kDuration);
    // Mostly it is a write that tells it of a lost lease.
    if (const Status renewed = store_->RenewLease(process.fence, Lease::kDuration); OneIn(4))
      SAKIA_TRY(renewed);
    LogBatch batch;
    SAKIA_TRY(job.log->Read(batch, SIZE_MAX, 0s));
    job.inbox.PushLog(batch, 0s, {});
    SAKIA_TRY(job.applier->Step());
    return job.log->Confirm(job.applier->durable());
  }

  void Poll(ApiProcess& api) {
    // The last one is often far behind.
    if (!calm_ && &api == &apis_.back() && !OneIn(5)) return;
    Must(api.hub->Refresh());
    api.hub->OnWriteCheckpoints(std::exchange(api.unheard, {}));
  }

  void Upload(Process& process) {
    Device& device = devices_[Below(devices_.size())];
    Restart(process, 10);
    const size_t transaction = source_.transactions() - 1;
    const auto numbers =
        IssueWriteCheckpoints(*process.store, source_, std::array{WriteCheckpointRequest{device.id}});
    Tolerate(numbers.status());
    for (ApiProcess& api : apis_) api.unheard.push_back(device.id);
    if (!numbers.ok()) return;
    device.model.Promise(numbers->front(), transaction);
    ++outcome_.write_checkpoints;
  }

  void Retire(Process& process) {
    Restart(process, 10);
    Tolerate(RetireUnwanted(*process.store, source_, Must(ReadStreams(*process.store))));
  }

  void Sync(Device& device) {
    if (device.server != nullptr && device.server->paused) return;
    if (!device.connected() || OneIn(30)) {
      device.server = &apis_.at(Below(apis_.size()));
      device.client.Connect(*device.server->hub);
      return;
    }
    device.server->paused = true;
    for (uint64_t pulls = 1 + Below(3); pulls > 0; --pulls) device.client.Pull();
    device.server->paused = false;
  }

  void Compact(Process& process) {
    Restart(process, 12);
    const std::optional<CompactionTarget> target = Must(LatestTarget(*process.store));
    if (!target) return;
    const Pace pace = [] { return Status(); };
    if (const uint64_t kind = Below(5); kind < 2) {
      ParameterStats stats;
      Tolerate(CompactParameters(*IndexesOf(*process.store, target->stream), target->checkpoint,
                                 {SomeSize(), SomeSize()}, clock_, pace, stats));
      outcome_.entries_compacted += stats.deleted;
    } else if (kind < 4) {
      const BucketOptions options{
          .limits = {SomeSize(), SomeSize() << 8}, .discovery_batch = SomeSize(), .lease_batch = SomeSize()};
      BucketStats stats;
      BucketQueue queue(*process.store, *target, options, pace, stats);
      const Status status = queue.Discover();
      Tolerate(status.ok() ? queue.Drain(static_cast<BucketQueue::Take>(Below(3))) : status);
      outcome_.rows_compacted += stats.rows_dropped;
    } else {
      CleanupStats stats;
      Tolerate(CleanUp(*process.store, 1h, pace, stats));
    }
  }

  void Redeploy(Process& process) {
    if (ServingStream(Must(ReadStreams(*store_))) == nullptr) return;
    Restart(process, 10);
    if (OneIn(2)) generation_ = Below(3);
    const std::string config = SyncConfig(generation_, Below(5));
    const Status status = Deploy(*process.store, source_, config).status();
    Tolerate(status);
    deployed_ = status.ok() ? config : "";
    outcome_.deploys += status.ok() ? 1 : 0;
  }

  // Also checks that the last deploy, if it was acknowledged, has not been undone.
  bool Replicated() {
    const std::vector<StreamRecord> streams = Must(ReadStreams(*store_));
    const StreamRecord& stream = *NewestStream(streams);
    EXPECT_TRUE(deployed_.empty() || Must(ReadConfigs(*store_, stream)).back().text == deployed_)
        << "a deploy was lost";
    return !stream.building && source_.IsFinal(stream.checkpoint.position);
  }

  // With no more faults, every client must catch up, and so must a new one.
  void Calm() {
    calm_ = true;
    source_.Release(kMostTransactions);
    for (ReplicatorProcess& process : replicators_) {
      process.job.reset();
      process.seized.clear();
    }
    Must(source_.Mark());  // As the retry of a failed request for a write checkpoint would.
    for (int turns = 0; !Replicated(); ++turns) {
      ASSERT_LT(turns, 10'000) << "replication does not catch up. The last failure: "
                               << last_failure_.message();
      clock_.Advance(1s);
      Replicate(replicators_.front());
    }
    Retire(supervisor_);
    for (int round = 0; round < 5; ++round) Compact(compactors_.front());
    for (ApiProcess& api : apis_) Poll(api);
    devices_.emplace_back(source_, "r0", outcome_);
    for (Device& device : devices_) {
      do {
        Sync(device);
        device.client.Sync();
      } while (!device.connected());
      EXPECT_TRUE(device.model.IsCurrent(device.client.rows()))
          << "a client does not catch up: it has write checkpoint " << device.client.write_checkpoint();
    }
  }

  Outcome& outcome_;
  ManualClock clock_;
  const std::unique_ptr<Store> store_ = MakeMemoryStore(clock_);
  FakeSource source_;
  uint64_t generation_ = 0;
  std::string deployed_;
  Status last_failure_;

  std::array<ReplicatorProcess, 4> replicators_;
  std::array<Process, 2> compactors_;
  Process deployer_;
  Process supervisor_;
  Process uploader_;
  std::array<ApiProcess, 3> apis_;
  std::deque<Device> devices_;

  int steps_ = 0;
  int pauses_ = 0;
  bool calm_ = false;
};

}  // namespace

// In place of base/random.cc's.
uint64_t RandomNumber() { return Dice()(); }

void Simulate(uint64_t seed, Outcome& outcome) {
  // It draws a number once for the whole process, which must not come from this seed.
  rules::Tally().Add({}, 1);
  Dice().seed(seed);
  Simulation(seed, outcome).Run();
}

}  // namespace sakia
