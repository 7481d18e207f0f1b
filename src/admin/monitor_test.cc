#include "admin/monitor.h"

#include "base/testing.h"
#include "testing/memory_store.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::Optional;

class FakeConsole final : public SourceConsole {
 public:
  std::string Address() const override { return {}; }
  std::string Format(const Position& position) const override { return position.bytes; }
  Result<LogSurvey> SurveyLogs(std::span<const std::string>, const std::stop_token&) override {
    return survey;
  }
  Result<std::vector<TableSchema>> Schema(const std::stop_token&) override { return Unused(); }
  Result<Preparation> Prepare(const std::stop_token&) override { return Unused(); }
  Result<QueryResult> Execute(const std::string&, std::span<const std::optional<std::string>>,
                              const std::stop_token&) override {
    return Unused();
  }

  Result<LogSurvey> survey = LogSurvey{At(0)};

  static Position At(int place) { return {fmt::format("{:06}", place)}; }

 private:
  static Status Unused() { return Error(Code::kInvalid, "a monitor does not ask this"); }
};

class MonitorTest : public ::testing::Test {
 protected:
  MonitorTest() {
    const Fence fence = Must(store_->AcquireLease(stream_, 1h, Claim::kOnceFree));
    EXPECT_TRUE(store_->Write(fence, {.stream = {.id = stream_, .active = ConfigId{1}}}).ok());
  }

  // Each look finds the source, and this process's job, that much further on.
  void Run(Duration duration, int source_step, int job_step) {
    for (; duration > 0s; duration -= Monitor::kInterval) {
      clock_.Advance(Monitor::kInterval);
      if (source_.survey.ok()) source_.survey->head = FakeConsole::At(head_ += source_step);
      standings_.Post(stream_, {FakeConsole::At(followed_ = std::min(head_, followed_ + job_step))});
      monitor_.Look({});
    }
  }

  ManualClock clock_;
  std::unique_ptr<Store> store_ = MakeMemoryStore(clock_);
  StreamId stream_ = Must(store_->CreateStream());
  FakeConsole source_;
  Standings standings_;
  Monitor monitor_{*store_, source_, standings_, {.heartbeat_interval = 1min}, clock_};
  int head_ = 0;
  int followed_ = 0;
};

TEST_F(MonitorTest, AQuietSourceIsNotLag) {
  Run(10s, 1, 1);
  Run(1h, 0, 0);
  EXPECT_EQ(monitor_.health().lag, 0s);
  EXPECT_EQ(monitor_.WhyStuck(), std::nullopt);
  EXPECT_EQ(monitor_.health().history.size(), 30min / Monitor::kInterval);
}

TEST_F(MonitorTest, BehindButMovingIsNotStuck) {
  Run(10min, 2, 1);
  EXPECT_NEAR(Seconds(monitor_.health().lag), 300, 4);
  EXPECT_EQ(monitor_.WhyStuck(), std::nullopt);
}

TEST_F(MonitorTest, BehindAndStillIsStuckUntilItMoves) {
  Run(10s, 1, 1);
  Run(1min, 1, 0);
  EXPECT_EQ(monitor_.WhyStuck(), std::nullopt);
  Run(4s, 1, 0);
  EXPECT_THAT(monitor_.WhyStuck(), Optional(HasSubstr("has not moved")));
  Run(2s, 0, 1000);
  EXPECT_EQ(monitor_.WhyStuck(), std::nullopt);
  EXPECT_EQ(monitor_.health().lag, 0s);
}

TEST_F(MonitorTest, ASilentSourceIsAProblemAtOnceAndStuckAfterAHeartbeat) {
  Run(10s, 1, 1);
  source_.survey = Error(Code::kUnavailable, "no route");
  Run(2s, 0, 0);
  EXPECT_EQ(monitor_.Problems().at(0).message, "no route");
  EXPECT_EQ(monitor_.WhyStuck(), std::nullopt);
  Run(1min, 0, 0);
  EXPECT_THAT(monitor_.WhyStuck(), Optional(HasSubstr("The source has not answered")));
  EXPECT_GT(monitor_.health().lag, 1min);
}

}  // namespace
}  // namespace sakia
