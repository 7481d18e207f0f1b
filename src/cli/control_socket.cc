#include "cli/control_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/clock.h"

namespace sakia {
namespace {

constexpr const char* kSocketName = "control.sock";

// Calls connect or bind on a new socket. Returns the socket, or -1 with errno set.
int OpenSocket(const std::filesystem::path& folder, int (*attach)(int, const sockaddr*, socklen_t)) {
  const int directory = open(folder.c_str(), O_PATH | O_CLOEXEC);
  if (directory < 0) return -1;
  // The folder's own path may be too long for a socket address.
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path, "/proc/self/fd/{}/{}", directory, kSocketName);
  const int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool attached = attach(opened, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  const int error = errno;
  close(directory);
  if (!attached) close(opened);
  errno = error;
  return attached ? opened : -1;
}

}  // namespace

std::unique_ptr<ControlChannel> ControlChannel::Connect(const std::filesystem::path& folder) {
  const int socket = OpenSocket(folder, connect);
  return socket < 0 ? nullptr : std::make_unique<ControlChannel>(socket);
}

ControlChannel::~ControlChannel() { close(socket_); }

void ControlChannel::Send(std::string line) const {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
    rest.remove_prefix(sent);
  }
}

std::optional<std::string> ControlChannel::Receive() {
  constexpr size_t kLongestLine = size_t{4} << 20;
  std::array<char, 65536> buffer{};
  while (received_.find('\n') == std::string::npos) {
    const ssize_t size = recv(socket_, buffer.data(), buffer.size(), 0);
    if (size <= 0 || received_.size() > kLongestLine) return std::nullopt;
    received_.append(buffer.data(), size);
  }
  std::string line = received_.substr(0, received_.find('\n'));
  received_.erase(0, line.size() + 1);
  return line;
}

void ControlChannel::EndSending() const { shutdown(socket_, SHUT_WR); }
void ControlChannel::EndReceiving() const { shutdown(socket_, SHUT_RD); }

Result<std::unique_ptr<ControlServer>> ControlServer::Start(const std::filesystem::path& folder,
                                                            Handler handler) {
  std::error_code error;
  std::filesystem::remove(folder / kSocketName, error);
  const int socket = OpenSocket(folder, bind);
  if (socket < 0 || listen(socket, SOMAXCONN) != 0) {
    return Error(Code::kMisconfigured,
                 "cannot make a socket in the data folder {}: {}. Put it on a local file system.",
                 folder.string(), std::system_category().message(errno));
  }
  return std::unique_ptr<ControlServer>(new ControlServer(socket, std::move(handler)));
}

ControlServer::ControlServer(int socket, Handler handler)
    : socket_(socket),
      handler_(std::move(handler)),
      acceptor_([this](const std::stop_token& stop) { Accept(stop); }) {}

ControlServer::~ControlServer() {
  acceptor_.request_stop();
  shutdown(socket_, SHUT_RD);
  acceptor_.join();
  close(socket_);
}

void ControlServer::Accept(const std::stop_token& stop) {
  std::list<Connection> connections;
  while (!stop.stop_requested()) {
    const int socket = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) {
      SleepFor(std::chrono::milliseconds(100), stop);
      continue;
    }
    connections.remove_if([](const Connection& connection) { return connection.finished.load(); });
    Connection& connection = connections.emplace_back();
    connection.thread = std::jthread([this, socket, &connection](const std::stop_token& closing) {
      ControlChannel channel(socket);
      const std::stop_callback on_closing(closing, [&] { channel.EndReceiving(); });
      handler_(channel);
      connection.finished = true;
    });
  }
}

}  // namespace sakia
