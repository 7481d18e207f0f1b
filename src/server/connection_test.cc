// Drives connections with a socket, a timer and a session that the test controls.
#include "server/connection.h"

#include <deque>

#include "base/bytes.h"
#include "base/testing.h"
#include "sync/checkpoint_watch.h"

namespace sakia {

// This binary's Hub, CheckpointWatch and Session stand in for those of sakia_sync: they play back a script.
class Hub {
 public:
  struct Pull {
    std::vector<std::string> lines;
    Result<Session::Step> step;
  };

  std::deque<Pull> script;
  SyncRequest request;
  std::function<void()> wake;
  std::optional<OpId> covering_checkpoint;
};

struct CheckpointWatch::State {
  Hub& hub;
};

CheckpointWatch::CheckpointWatch(Hub& hub, const ClientId& /*client*/, std::function<void()> wake)
    : state_(new State{hub}) {
  hub.wake = std::move(wake);
}

CheckpointWatch::~CheckpointWatch() = default;

Result<std::optional<OpId>> CheckpointWatch::Poll() { return state_->hub.covering_checkpoint; }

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
  bool trusted = false;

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
  void Trust() override { trusted = true; }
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

constexpr std::string_view kHandshake =
    "GET /sync/stream HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";

// An RSocket frame, in a WebSocket message whose mask is zero.
std::string Frame(uint32_t stream, uint16_t type_and_flags, std::string_view body) {
  std::string message = "\x82\xfe";
  AppendFixed(message, static_cast<uint16_t>(6 + body.size()));
  AppendFixed(message, uint32_t{0});
  AppendFixed(message, stream);
  AppendFixed(message, type_and_flags);
  return message.append(body);
}

std::string Metadata(std::string_view json) {
  std::string metadata(1, '\0');
  AppendFixed(metadata, static_cast<uint16_t>(json.size()));
  return metadata.append(json);
}

class ConnectionTest : public ::testing::Test {
 protected:
  std::string Authorization(std::chrono::seconds lifetime) {
    const TokenVerifier signer = Must(TokenVerifier::Create(auth_));
    return "Token " + Must(signer.Sign(Must(Json::Parse(R"({"sub":"u"})")), clock_.Now(), lifetime));
  }

  std::shared_ptr<FakeConnection> Connect() { return std::make_shared<FakeConnection>(services_, clock_); }

  std::string Request(std::string_view line = "POST /sync/stream HTTP/1.1", std::string_view body = "{}",
                      std::chrono::seconds lifetime = 3600s) {
    return fmt::format("{}\r\nAuthorization: {}\r\nContent-Length: {}\r\n\r\n{}", line,
                       Authorization(lifetime), body.size(), body);
  }

  // Sets up RSocket, with a lifetime of 90 s, and requests stream 1.
  std::string OpenSocket(uint32_t credit, std::chrono::seconds token_lifetime = 3600s) {
    client_->Receive(kHandshake);
    std::string setup("\0\1\0\0", 4);
    for (const uint32_t milliseconds : {20'000, 90'000}) AppendFixed(setup, milliseconds);
    setup += "\20application/json\20application/json";
    std::string request;
    AppendFixed(request, credit);
    return client_->Receive(
        Frame(0, 0x0500,
              setup + Metadata(fmt::format(R"({{"token":"{}"}})", Authorization(token_lifetime)))) +
        Frame(1, 0x1900, request + Metadata(R"({"path":"/sync/stream"})") + "{}"));
  }

  ManualClock clock_;
  Hub hub_;
  WriteCheckpointRequest issued_;
  std::function<void(Result<uint64_t>)> done_;
  const Routes routes_{.sync = SyncBackend{hub_,
                                           [this](const WriteCheckpointRequest& request,
                                                  std::function<void(Result<uint64_t>)> done) {
                                             issued_ = request;
                                             done_ = std::move(done);
                                           }},
                       .open = {{"/open", [] { return Reply{.body = "welcome"}; }}}};
  SyncBackend backend_ = *routes_.sync;
  const AuthOptions auth_{{"app"}, {{.kty = "oct", .k = "c2VjcmV0"}}};
  std::unique_ptr<Authenticator> authenticator_ = Must(Authenticator::Create(auth_, nullptr, clock_));
  Services services_{clock_, Router(routes_, {}), *authenticator_, &backend_, /*max_streams=*/1};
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
  EXPECT_THAT(client_->Receive("GET /open HTTP/1.1\r\n\r\n"), EndsWith("welcome"));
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

TEST_F(ConnectionTest, AnswersTheOldCheckpointRouteOnceReplicationHasCaughtUp) {
  const std::string request = Request("GET /write-checkpoint.json HTTP/1.1", "");
  client_->Receive(request);
  done_(uint64_t{1});
  EXPECT_EQ(client_->Settle(), "");
  hub_.covering_checkpoint = OpId{77};
  hub_.wake();
  EXPECT_THAT(client_->Settle(), EndsWith(R"({"data":{"checkpoint":"77"}})"));

  client_->Receive(request);
  EXPECT_THAT(client_->Wait(50s), StartsWith("HTTP/1.1 500"));
}

TEST_F(ConnectionTest, HoldsANewcomersFirstCheckpointUntilItsWriteCheckpointIsSaved) {
  hub_.script = {{{}, Step::kNewcomer}, {{"a\n"}, Step::kIdle}};
  EXPECT_EQ(client_->Receive(Request()), "");
  EXPECT_TRUE(issued_.only_if_new);
  EXPECT_EQ(issued_.at_least, clock_.Now().time_since_epoch().count());
  done_(uint64_t{1});
  EXPECT_THAT(client_->Settle(), EndsWith("a\n\r\n"));
}

TEST_F(ConnectionTest, TrustsOnlyAClientWithAValidToken) {
  client_->Receive("GET /open HTTP/1.1\r\n\r\n");
  client_->Receive(Request("POST /sync/stream HTTP/1.1", "{}", -100s));
  client_->Receive(kHandshake);
  EXPECT_FALSE(client_->trusted);
  EXPECT_THAT(client_->Wait(10s), HasSubstr("silent for too long"));

  client_ = Connect();
  OpenSocket(/*credit=*/1);
  EXPECT_TRUE(client_->trusted);
}

TEST_F(ConnectionTest, EndsASocketThatIsSilentForItsLifetime) {
  OpenSocket(/*credit=*/100);
  client_->Wait(80s);
  client_->Receive(Frame(0, 0x0c00, "12345678"));
  client_->Wait(89s);
  EXPECT_EQ(services_.streams, 1);
  EXPECT_THAT(client_->Wait(1s), HasSubstr("silent for too long"));
  EXPECT_EQ(services_.streams, 0);
}

TEST_F(ConnectionTest, GivesNoMoreDataToASocketThatHeldItsCreditPastItsToken) {
  hub_.script = {{{"first", "second"}, Step::kMore}, {{"third"}, Step::kIdle}};
  EXPECT_THAT(OpenSocket(/*credit=*/1, 50s), EndsWith("first"));
  EXPECT_EQ(client_->Wait(49s), "");
  EXPECT_EQ(client_->Wait(1s), std::string("\x82\6\0\0\0\1\x28\x40", 8));  // COMPLETE.
  EXPECT_EQ(client_->Receive(Frame(1, 0x2000, std::string("\0\0\0\7", 4))), "");
}

TEST_F(ConnectionTest, AnswersHoweverTheBytesAreSplit) {
  const std::string post = "POST /sync/stream HTTP/1.1\r\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"OPTIONS /sync/stream HTTP/1.1\r\n\r\n", "Access-Control-Max-Age: 3600"},
      {"\r\nGET /sync/stream HTTP/1.1\r\n\r\n", "PSYNC_S2002"},
      {"GET /a HTTP/1.1\r\n\r\nGET /open HTTP/1.1\r\n\r\n", "welcome"},
      {std::string(kHandshake), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="},
      {std::string(kHandshake) + Frame(0, 0x0c00, "12345678"), "The first frame must be SETUP"},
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
