// Drives connections with a socket, a timer and a session that the test controls.
#include "server/connection.h"

#include <deque>

#include "base/testing.h"

namespace sakia {

// This binary's Hub and Session stand in for those of sakia_sync: they play back a script.
class Hub {
 public:
  struct Pull {
    std::vector<std::string> lines;
    Result<Session::Step> step;
  };

  std::deque<Pull> script;
  SyncRequest request;
  std::function<void()> wake;
};

class Session::Impl {
 public:
  Hub& hub;
};

Session::Session(Hub& hub, SyncRequest request, std::function<void()> wake) : impl_(new Impl{hub}) {
  hub.request = std::move(request);
  hub.wake = std::move(wake);
}

Session::~Session() = default;

Result<Session::Step> Session::Next(std::vector<Line>& lines) {
  if (impl_->hub.script.empty()) return Step::kIdle;
  const Hub::Pull pull = impl_->hub.script.front();
  impl_->hub.script.pop_front();
  for (const std::string& line : pull.lines) lines.push_back(std::make_shared<const std::string>(line));
  return pull.step;
}

namespace {

using namespace std::chrono_literals;
using Step = Session::Step;
using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class FakeConnection final : public Connection {
 public:
  FakeConnection(Services& services, ManualClock& clock) : Connection(services), clock_(clock) { OnOpen(); }

  // Each returns what the client has received meanwhile.
  std::string Receive(std::string_view bytes) {
    OnBytes(bytes);
    return Settle();
  }

  std::string Wait(Duration duration) {
    const Time end = clock_.Now() + duration;
    while (timer_ <= end && !closed()) {
      clock_.Advance(std::max(0ms, std::exchange(timer_, Time::max()) - clock_.Now()));
      OnTimer();
    }
    clock_.Advance(end - clock_.Now());
    return Settle();
  }

  std::string MakeRoom(size_t bytes) {
    room = bytes;
    if (std::exchange(blocked_, false)) OnWritable();
    return Settle();
  }

  std::string Settle() {
    while (std::exchange(resume_, false)) OnResume();
    return std::exchange(sent_, "");
  }

  using Connection::closed;
  size_t room = SIZE_MAX;
  int writes = 0;
  bool ended = false;

 private:
  std::optional<size_t> Send(std::span<iovec> pieces) override {
    const size_t before = room;
    for (const iovec& piece : pieces) {
      const size_t size = std::min(piece.iov_len, room);
      sent_.append(static_cast<const char*>(piece.iov_base), size);
      room -= size;
    }
    ++writes;
    blocked_ = before == 0;
    return before - room;
  }

  void EndSending() override { ended = true; }
  void CloseSocket() override {}
  void SetTimer(Duration wait) override { timer_ = clock_.Now() + wait; }
  void ScheduleResume() override { resume_ = true; }
  Post MakePost() override {
    return [](const std::function<void()>& task) { task(); };
  }

  ManualClock& clock_;
  std::string sent_;
  Time timer_;
  bool resume_ = false;
  bool blocked_ = false;
};

class ConnectionTest : public ::testing::Test {
 protected:
  static TokenVerifier Verifier() {
    return Must(TokenVerifier::Create({{"app"}, {{.kty = "oct", .k = "c2VjcmV0"}}}));
  }

  std::shared_ptr<FakeConnection> Connect() { return std::make_shared<FakeConnection>(services_, clock_); }

  std::string Request(std::string_view line = "POST /sync/stream HTTP/1.1", std::string_view body = "{}",
                      std::chrono::seconds lifetime = 3600s) {
    const std::string jwt =
        Must(Verifier().Sign(Must(Json::Parse(R"({"sub":"u"})")), clock_.Now(), lifetime));
    return fmt::format("{}\r\nAuthorization: Token {}\r\nContent-Length: {}\r\n\r\n{}", line, jwt,
                       body.size(), body);
  }

  ManualClock clock_;
  Hub hub_;
  WriteCheckpointRequest issued_;
  std::function<void(Result<uint64_t>)> done_;
  Services services_{
      hub_,
      [this](const WriteCheckpointRequest& request, std::function<void(Result<uint64_t>)> done) {
        issued_ = request;
        done_ = std::move(done);
      },
      clock_, Router(Verifier(), {}, clock_), /*max_streams=*/1};
  std::shared_ptr<FakeConnection> client_ = Connect();
};

TEST_F(ConnectionTest, SendsEachPullAsOneChunkInOneWrite) {
  EXPECT_EQ(client_->Receive(Request()), "");
  EXPECT_EQ(hub_.request.rules.user_id, "u");
  hub_.script = {{{"a\n", "b\n"}, Step::kMore}, {{"c\n"}, Step::kEnded}};
  hub_.wake();
  EXPECT_THAT(client_->Settle(), AllOf(StartsWith("HTTP/1.1 200 OK"), HasSubstr("X-Accel-Buffering: no"),
                                       EndsWith("\r\n\r\n4\r\na\nb\n\r\n2\r\nc\n\r\n0\r\n\r\n")));
  EXPECT_EQ(client_->writes, 2);
  EXPECT_THAT(client_->Receive("GET /probes/liveness HTTP/1.1\r\n\r\n"),
              HasSubstr("2027-01-15T08:00:00.000Z"));
}

TEST_F(ConnectionTest, PullsOnlyOnceTheSocketHasTakenEverything) {
  hub_.script = {{{"a\n", "b\n"}, Step::kIdle}, {{"c\n"}, Step::kIdle}};
  client_->room = 0;
  std::string received = client_->Receive(Request());
  hub_.wake();
  while (!received.ends_with("b\n\r")) received += client_->MakeRoom(1);
  EXPECT_EQ(hub_.script.size(), 1);
  EXPECT_THAT(received + client_->MakeRoom(100), EndsWith("\r\n\r\n4\r\na\nb\n\r\n2\r\nc\n\r\n"));
}

TEST_F(ConnectionTest, StreamsUnchunkedToHttp10) {
  hub_.script = {{{"a\n"}, Step::kEnded}};
  EXPECT_THAT(client_->Receive(Request("POST /sync/stream HTTP/1.0")),
              AllOf(Not(HasSubstr("chunked")), EndsWith("\r\n\r\na\n")));
  EXPECT_TRUE(client_->ended);
}

TEST_F(ConnectionTest, AnnouncesTheTokensEnd) {
  hub_.script = {{{"a\n"}, Step::kIdle}};
  client_->Receive(Request("POST /sync/stream HTTP/1.1", "{}", 50s));
  EXPECT_EQ(client_->Wait(17s), "");
  EXPECT_THAT(client_->Wait(5s), HasSubstr("token_expires_in"));
  EXPECT_EQ(client_->Wait(8s), "18\r\n{\"token_expires_in\":20}\n\r\n");
  EXPECT_THAT(client_->Wait(20s), EndsWith("{\"token_expires_in\":0}\n\r\n0\r\n\r\n"));
  EXPECT_EQ(services_.streams, 0);
}

TEST_F(ConnectionTest, SendsNoDataForATokenWithinItsLeeway) {
  hub_.script = {{{"a\n"}, Step::kIdle}};
  EXPECT_THAT(client_->Receive(Request("POST /sync/stream HTTP/1.1", "{}", -5s)),
              EndsWith("\r\n\r\n17\r\n{\"token_expires_in\":0}\n\r\n0\r\n\r\n"));
}

TEST_F(ConnectionTest, CutsAStalledStreamWhenItsTokenExpires) {
  hub_.script = {{{"a\n"}, Step::kMore}};
  client_->room = 10;
  client_->Receive(Request());
  client_->Wait(3599s);
  EXPECT_FALSE(client_->closed());
  client_->Wait(4s);
  EXPECT_TRUE(client_->closed());
  EXPECT_EQ(services_.streams, 0);
}

TEST_F(ConnectionTest, ReportsFailuresWithoutStorageDetails) {
  hub_.script = {{{}, Step::kNoConfig},
                 {{}, Error(Code::kLimit, "too many buckets")},
                 {{"a\n"}, Step::kMore},
                 {{"half\n"}, Error(Code::kCorrupt, "private detail")}};
  EXPECT_THAT(client_->Receive(Request()), AllOf(StartsWith("HTTP/1.1 500"), HasSubstr("PSYNC_S2302")));
  EXPECT_THAT(client_->Receive(Request()), AllOf(HasSubstr("PSYNC_S2305"), HasSubstr("too many buckets")));
  EXPECT_THAT(client_->Receive(Request()),
              AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("{\"error\":"), EndsWith("}\n\r\n"),
                    Not(HasSubstr("private")), Not(HasSubstr("half"))));
  EXPECT_TRUE(client_->ended);
  EXPECT_EQ(services_.streams, 0);
}

TEST_F(ConnectionTest, CapsStreams) {
  client_->Receive(Request());
  const auto second = Connect();
  EXPECT_THAT(second->Receive(Request()), StartsWith("HTTP/1.1 429"));
  client_->Close();
  EXPECT_EQ(second->Receive(Request()), "");
  EXPECT_EQ(services_.streams, 1);
}

TEST_F(ConnectionTest, IssuesWriteCheckpoints) {
  client_->Receive(Request("GET /write-checkpoint2.json?client_id=a%20b HTTP/1.1", ""));
  EXPECT_EQ(issued_.client, ClientId::Of("u", "a b"));
  done_(uint64_t{3});
  EXPECT_THAT(client_->Settle(), EndsWith(R"({"data":{"write_checkpoint":"3"}})"));

  client_->Receive(
      Request("POST /sync/checkpoint-request HTTP/1.1", R"({"client_id":"c","checkpoint_request_id":5})"));
  EXPECT_EQ(issued_.at_least, 5);
  done_(uint64_t{9});
  EXPECT_THAT(client_->Settle(), EndsWith(R"({"data":{"checkpoint_request_id":"9"}})"));

  client_->Receive(Request("GET /write-checkpoint2.json HTTP/1.1", ""));
  done_(Error(Code::kLimit, "busy"));
  EXPECT_THAT(client_->Settle(), StartsWith("HTTP/1.1 429"));

  client_->Receive(Request("GET /write-checkpoint2.json HTTP/1.1", ""));
  EXPECT_THAT(client_->Wait(30s), StartsWith("HTTP/1.1 500"));
  done_(uint64_t{4});
  EXPECT_EQ(client_->Settle(), "");
}

TEST_F(ConnectionTest, AnswersHoweverTheBytesAreSplit) {
  const std::string post = "POST /sync/stream HTTP/1.1\r\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"OPTIONS /sync/stream HTTP/1.1\r\n\r\n", "Access-Control-Max-Age: 3600"},
      {"\r\nGET /sync/stream HTTP/1.1\r\n\r\n", "PSYNC_S2002"},
      {"GET /a HTTP/1.1\r\n\r\nGET /probes/startup HTTP/1.1\r\n\r\n", "\"started\":true"},
      {post + "Content-Length: 2\r\n\r\n{}", "PSYNC_S2106"},
      {post + "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", "PSYNC_S2106"},
      {post + "Transfer-Encoding: gzip\r\n\r\n", "HTTP/1.1 400"},
      {post + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n", "HTTP/1.1 100"},
      {post + "Content-Length: 16777217\r\n\r\n", "HTTP/1.1 413"},
      {post + "X: " + std::string(70'000, 'x'), "HTTP/1.1 431"},
      {Request(post + "Content-Type: text/xml"), "HTTP/1.1 415"},
      {Request("POST /sync/stream HTTP/1.1", "{"), "malformed JSON"},
      {"\x16\x03\x01 hello\r\n\r\n", "HTTP/1.1 400"}};
  for (const auto& [request, reply] : cases) {
    EXPECT_THAT(Connect()->Receive(request), HasSubstr(reply));
    const auto slow = Connect();
    std::string received;
    for (const char& byte : request) received += slow->Receive({&byte, 1});
    EXPECT_THAT(received, AllOf(HasSubstr(reply), StartsWith("HTTP/1.1 ")));
  }
}

TEST_F(ConnectionTest, TimesOutClientsThatSayTooLittle) {
  client_->Wait(10s);
  EXPECT_TRUE(client_->closed());

  client_ = Connect();
  client_->Receive("GET /");
  client_->Wait(9s);
  client_->Receive("x");
  EXPECT_THAT(client_->Wait(1s), StartsWith("HTTP/1.1 408"));
  client_->Wait(5s);
  EXPECT_TRUE(client_->closed());

  client_ = Connect();
  client_->Receive("GET / HTTP/1.1\r\n\r\n");
  client_->Wait(71s);
  EXPECT_FALSE(client_->closed());
  client_->Wait(1s);
  EXPECT_TRUE(client_->closed());
}

}  // namespace
}  // namespace sakia
