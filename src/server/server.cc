// Sockets and threads. The doorway to Asio.
//
// Each worker has an event loop of its own, and a connection stays on one for life, so nothing
// in a connection needs a lock. A commit reaches a socket in one thread hop.
#include "server/server.h"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "base/log.h"
#include "server/connection.h"

namespace sakia {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<tcp, Executor>;
using SteadyClock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<SteadyClock, asio::wait_traits<SteadyClock>, Executor>;

// A thread, its event loop and its connections.
class Worker {
 public:
  Worker() {
    door_->io = &io_;
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "sakia-http");
      const auto busy = asio::make_work_guard(io_);
      io_.run();
    });
  }

  ~Worker() {
    Stop();
    {
      const std::scoped_lock lock(door_->mutex);
      door_->io = nullptr;
    }
    // Closing ends the sessions, whose wakes must not reach a loop that is being destroyed.
    for (const std::shared_ptr<Connection>& connection : std::exchange(connections_, {})) connection->Close();
  }

  void Stop() {
    io_.stop();
    if (thread_.joinable()) thread_.join();
  }

  Executor executor() { return io_.get_executor(); }
  size_t load() const { return load_; }

  // From any thread.
  void Adopt(Socket socket, Services& services);

  void Forget(const std::shared_ptr<Connection>& connection) {
    connections_.erase(connection);
    --load_;
  }

  Post MakePost() {
    return [door = door_](std::function<void()> task) {
      const std::scoped_lock lock(door->mutex);
      if (door->io) asio::post(*door->io, std::move(task));
    };
  }

 private:
  // The way in for callers that may outlive the worker.
  struct Door {
    std::mutex mutex;
    asio::io_context* io = nullptr;
  };

  asio::io_context io_{1};
  std::shared_ptr<Door> door_ = std::make_shared<Door>();
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  std::atomic<size_t> load_ = 0;
  std::thread thread_;
};

class TcpConnection final : public Connection {
 public:
  TcpConnection(Socket socket, Worker& worker, Services& services)
      : Connection(services), worker_(worker), socket_(std::move(socket)), timer_(worker.executor()) {}

  void Open() {
    error_code ignored;  // A dead socket fails its first read too.
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    OnOpen();
    Read();
  }

 private:
  // A read is always pending, which is how an idle stream notices that its client has gone.
  void Read() {
    socket_.async_read_some(asio::buffer(buffer_),
                            [this, self = shared_from_this()](error_code error, size_t size) {
                              if (error) {
                                Close();
                              } else {
                                OnBytes({buffer_.data(), size});
                              }
                              if (!closed()) Read();
                            });
  }

  // Asio's own writes take 64 buffers at most, and report through the loop even when they finish at once.
  std::optional<size_t> Send(std::span<iovec> pieces) override {
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const ssize_t sent = sendmsg(socket_.native_handle(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) return sent;
    if (errno != EAGAIN && errno != EINTR) return std::nullopt;
    socket_.async_wait(Socket::wait_write, [this, self = shared_from_this()](error_code) { OnWritable(); });
    return 0;
  }

  void EndSending() override {
    error_code ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  }

  void CloseSocket() override {
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    worker_.Forget(shared_from_this());
  }

  void SetTimer(Duration wait) override {
    timer_.expires_after(wait);
    // A timer that has already fired cannot be cancelled, hence the count.
    timer_.async_wait([this, self = shared_from_this(), setting = ++timer_settings_](error_code error) {
      if (!error && setting == timer_settings_) OnTimer();
    });
  }

  void ScheduleResume() override {
    if (resume_scheduled_.exchange(true)) return;
    asio::post(worker_.executor(), [this, self = shared_from_this()] {
      resume_scheduled_ = false;
      OnResume();
    });
  }

  Post MakePost() override { return worker_.MakePost(); }

  Worker& worker_;
  Socket socket_;
  Timer timer_;
  uint64_t timer_settings_ = 0;
  std::atomic<bool> resume_scheduled_ = false;
  std::array<char, 2048> buffer_{};
};

void Worker::Adopt(Socket socket, Services& services) {
  ++load_;
  asio::dispatch(io_, [this, socket = std::move(socket), &services]() mutable {
    const auto connection = std::make_shared<TcpConnection>(std::move(socket), *this, services);
    connections_.insert(connection);
    connection->Open();
  });
}

// Raises the limit on open files as far as it goes, and leaves part of it to the store and the source.
size_t ClaimSockets() {
  rlimit files{};
  SAKIA_CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
  const rlimit most{files.rlim_max, files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &most) == 0) files = most;
  return files.rlim_cur - std::min<size_t>(files.rlim_cur / 4, 1024);
}

class TcpServer final : public Server {
 public:
  TcpServer(const ServerOptions& options, Hub& hub, IssueWriteCheckpoint issue, AnswerAdmin admin,
            const Clock& clock, TokenVerifier verifier)
      : services_{hub,
                  std::move(issue),
                  clock,
                  Router(std::move(verifier), options.admin_tokens, clock),
                  options.max_connections,
                  std::move(admin)},
        workers_(options.threads != 0 ? options.threads
                                      : std::clamp(std::thread::hardware_concurrency(), 1U, 32U)),
        acceptor_(workers_.front().executor()),
        pause_(workers_.front().executor()) {}

  ~TcpServer() override {
    for (Worker& worker : workers_) worker.Stop();
  }

  // Throws system_error.
  void Listen(const ServerOptions& options) {
    const tcp::endpoint address =
        *tcp::resolver(acceptor_.get_executor())
             .resolve(options.host, std::to_string(options.port), tcp::resolver::passive)
             .begin();
    acceptor_.open(address.protocol());
    acceptor_.set_option(Socket::reuse_address(true));
    acceptor_.bind(address);
    acceptor_.listen(65'535);  // The kernel lowers it to its own limit.
    acceptor_.non_blocking(true);
    port_ = acceptor_.local_endpoint().port();
    asio::post(acceptor_.get_executor(), [this] { Accept(); });
  }

  uint16_t port() const override { return port_; }

 private:
  void Accept() {
    for (int turn = 0; turn < 64; ++turn) {
      size_t sockets = 0;
      for (const Worker& worker : workers_) sockets += worker.load();
      if (sockets >= max_sockets_) {
        Pause(fmt::format("{} are open. Raise the limit on open files (ulimit -n, LimitNOFILE)", sockets));
        return;
      }
      Worker& worker = *std::ranges::min_element(workers_, {}, &Worker::load);
      Socket socket(worker.executor());
      error_code error;
      if (acceptor_.accept(socket, error) == asio::error::would_block) break;
      if (!error) {
        worker.Adopt(std::move(socket), services_);
      } else if (error != asio::error::connection_aborted) {
        Pause(error.message());
        return;
      }
    }
    acceptor_.async_wait(Socket::wait_read, [this](error_code) { Accept(); });
  }

  // New clients wait in the kernel's backlog meanwhile.
  void Pause(std::string_view cause) {
    if (const auto now = SteadyClock::now(); now >= quiet_until_) {
      LogWarning("cannot accept more connections: {}", cause);
      quiet_until_ = now + std::chrono::seconds(10);
    }
    pause_.expires_after(Duration(50));
    pause_.async_wait([this](error_code) { Accept(); });
  }

  Services services_;
  size_t max_sockets_ = ClaimSockets();
  std::vector<Worker> workers_;
  asio::basic_socket_acceptor<tcp, Executor> acceptor_;
  Timer pause_;
  SteadyClock::time_point quiet_until_;
  uint16_t port_ = 0;
};

std::string_view CureFor(const error_code& error) {
  if (error == asio::error::address_in_use) return "Stop the program that has the port, or change `port`";
  if (error == asio::error::access_denied) return "Set `port` to 1024 or above";
  return "Set `host` to an address of this machine, or to 0.0.0.0 for all";
}

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(const ServerOptions& options, Hub& hub,
                                              IssueWriteCheckpoint issue, AnswerAdmin admin,
                                              const Clock& clock) {
  SAKIA_ASSIGN(TokenVerifier verifier, TokenVerifier::Create(options.auth));
  for (const std::string_view warning : WarningsAbout(options.auth)) LogWarning("{}", warning);
  try {
    auto server = std::make_unique<TcpServer>(options, hub, std::move(issue), std::move(admin), clock,
                                              std::move(verifier));
    server->Listen(options);
    return server;
  } catch (const boost::system::system_error& error) {
    return Error(Code::kMisconfigured, "cannot listen on {}, port {}: {}. {}", options.host, options.port,
                 error.code().message(), CureFor(error.code()));
  }
}

}  // namespace sakia
