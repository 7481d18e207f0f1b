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
#include <list>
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
    for (const std::shared_ptr<Connection>& connection : std::exchange(connections_, {})) connection->Stop();
  }

  void Stop() {
    io_.stop();
    if (thread_.joinable()) thread_.join();
  }

  Executor executor() { return io_.get_executor(); }
  size_t load() const { return load_; }

  // From any thread. Closes the oldest connections that have shown no token, until `most_strangers` are left.
  void Adopt(Socket socket, Services& services, size_t most_strangers);

  std::list<Connection*>& strangers() { return strangers_; }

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
  std::list<Connection*> strangers_;  // Oldest first.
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
    among_strangers_ = worker_.strangers().insert(worker_.strangers().end(), this);
    OnOpen();
    Read();
  }

 private:
  // Follows each event. So a read is nearly always pending, which is how an idle stream notices that its
  // client has gone.
  void Read() {
    if (!wants_input() || std::exchange(reading_, true)) return;
    socket_.async_read_some(asio::buffer(buffer_),
                            [this, self = shared_from_this()](error_code error, size_t size) {
                              reading_ = false;
                              if (error) {
                                Close();
                              } else {
                                OnBytes({buffer_.data(), size});
                              }
                              Read();
                            });
  }

  // Asio's own writes take 64 buffers at most, and report through the loop even when they finish at once.
  std::optional<size_t> Send(std::span<iovec> pieces) override {
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const ssize_t sent = sendmsg(socket_.native_handle(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) return sent;
    if (errno != EAGAIN && errno != EINTR) return std::nullopt;
    socket_.async_wait(Socket::wait_write, [this, self = shared_from_this()](error_code) {
      OnWritable();
      Read();
    });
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
    Trust();
    worker_.Forget(shared_from_this());
  }

  void SetTimer(Duration wait) override {
    timer_.expires_after(wait);
    // A timer that has already fired cannot be cancelled, hence the count.
    timer_.async_wait([this, self = shared_from_this(), setting = ++timer_settings_](error_code error) {
      if (error || setting != timer_settings_) return;
      OnTimer();
      Read();
    });
  }

  void ScheduleResume() override {
    if (resume_scheduled_.exchange(true)) return;
    asio::post(worker_.executor(), [this, self = shared_from_this()] {
      resume_scheduled_ = false;
      OnResume();
      Read();
    });
  }

  Post MakePost() override { return worker_.MakePost(); }

  void Trust() override {
    if (among_strangers_) worker_.strangers().erase(*std::exchange(among_strangers_, std::nullopt));
  }

  Worker& worker_;
  Socket socket_;
  Timer timer_;
  uint64_t timer_settings_ = 0;
  bool reading_ = false;
  std::optional<std::list<Connection*>::iterator> among_strangers_;
  std::atomic<bool> resume_scheduled_ = false;
  std::array<char, 2048> buffer_{};
};

void Worker::Adopt(Socket socket, Services& services, size_t most_strangers) {
  ++load_;
  asio::dispatch(io_, [this, socket = std::move(socket), &services, most_strangers]() mutable {
    while (strangers_.size() > most_strangers) strangers_.front()->Close();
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
  TcpServer(const ServerOptions& options, Routes routes, std::unique_ptr<Authenticator> authenticator,
            const Clock& clock)
      : routes_(std::move(routes)),
        authenticator_(std::move(authenticator)),
        services_{clock, Router(routes_, options.admin_tokens), *authenticator_,
                  routes_.sync ? &*routes_.sync : nullptr, options.max_connections},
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
        worker.Adopt(std::move(socket), services_, StrangersAllowed(sockets));
      } else if (error != asio::error::connection_aborted) {
        Pause(error.message());
        return;
      }
    }
    acceptor_.async_wait(Socket::wait_read, [this](error_code) { Accept(); });
  }

  // For each worker. They get less room as sockets run short, so that they never keep a client out.
  size_t StrangersAllowed(size_t sockets) const {
    constexpr size_t kMost = 8192;
    constexpr size_t kLeast = 4;
    return std::max(kLeast, std::min(kMost, max_sockets_ - sockets) / workers_.size());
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

  Routes routes_;
  const std::unique_ptr<Authenticator> authenticator_;
  Services services_;
  size_t max_sockets_ = ClaimSockets();
  std::vector<Worker> workers_;
  asio::basic_socket_acceptor<tcp, Executor> acceptor_;
  Timer pause_;
  SteadyClock::time_point quiet_until_;
  uint16_t port_ = 0;
};

std::string_view CureFor(const error_code& error) {
  if (error == asio::error::address_in_use) return "Stop the program that has the port, or choose another";
  if (error == asio::error::access_denied) return "Choose a port from 1024 up";
  return "Set `host` to an address of this machine, or to 0.0.0.0 for all";
}

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(const ServerOptions& options, Routes routes,
                                              FetchUrl fetch_keys, const Clock& clock) {
  SAKIA_ASSIGN(auto authenticator, Authenticator::Create(options.auth, std::move(fetch_keys), clock));
  if (routes.sync) {
    for (const std::string_view warning : WarningsAbout(options.auth)) LogWarning("{}", warning);
  }
  try {
    auto server = std::make_unique<TcpServer>(options, std::move(routes), std::move(authenticator), clock);
    server->Listen(options);
    return server;
  } catch (const boost::system::system_error& error) {
    return Error(Code::kMisconfigured, "cannot listen on {}, port {}: {}. {}", options.host, options.port,
                 error.code().message(), CureFor(error.code()));
  }
}

}  // namespace sakia
