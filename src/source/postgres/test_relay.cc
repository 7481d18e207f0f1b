#include "source/postgres/test_relay.h"

#include <netdb.h>
#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

namespace sakia::postgres {
namespace {

constexpr int kPollMilliseconds = 10;

template <typename T>
std::unique_ptr<T, void (*)(T*)> Own(T* object, void (*destroy)(T*)) {
  SAKIA_CHECK(object != nullptr);
  return {object, destroy};
}

auto Reader(const std::string& pem) { return Own(BIO_new_mem_buf(pem.c_str(), -1), BIO_vfree); }

auto Certificate(const Credentials& credentials) {
  return Own(PEM_read_bio_X509(Reader(credentials.certificate).get(), nullptr, nullptr, nullptr), X509_free);
}

std::string Drain(BIO* written) {
  std::string text(BIO_ctrl_pending(written), '\0');
  BIO_read(written, text.data(), static_cast<int>(text.size()));
  return text;
}

Descriptor Dial(const PostgresOptions& server) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  SAKIA_CHECK(getaddrinfo(server.host.c_str(), std::to_string(server.port).c_str(), &hints, &found) == 0);
  Descriptor link(socket(AF_INET, SOCK_STREAM, 0));
  SAKIA_CHECK(connect(link.number(), found->ai_addr, found->ai_addrlen) == 0);
  freeaddrinfo(found);
  return link;
}

}  // namespace

Credentials Credentials::Make(const std::string& name) {
  const auto key = Own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const auto certificate = Own(X509_new(), X509_free);
  X509_NAME* const subject = X509_get_subject_name(certificate.get());
  X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, reinterpret_cast<const uint8_t*>(name.c_str()), -1,
                             -1, 0);
  X509_set_issuer_name(certificate.get(), subject);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), EVP_sha256());

  const auto out = Own(BIO_new(BIO_s_mem()), BIO_vfree);
  PEM_write_bio_X509(out.get(), certificate.get());
  Credentials credentials{.certificate = Drain(out.get())};
  PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  credentials.key = Drain(out.get());
  return credentials;
}

TestRelay::TestRelay(PostgresOptions server, const Credentials* tls, const Credentials* trusted_client)
    : server_(std::move(server)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  std::signal(SIGPIPE, SIG_IGN);
  if (tls) {
    tls_ = Own(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
    const auto key =
        Own(PEM_read_bio_PrivateKey(Reader(tls->key).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
    SSL_CTX_use_certificate(tls_.get(), Certificate(*tls).get());
    SSL_CTX_use_PrivateKey(tls_.get(), key.get());
  }
  if (trusted_client) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(tls_.get()), Certificate(*trusted_client).get());
    SSL_CTX_set_verify(tls_.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }

  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  SAKIA_CHECK(bind(listener_.number(), generic, size) == 0 && listen(listener_.number(), SOMAXCONN) == 0 &&
              getsockname(listener_.number(), generic, &size) == 0);
  port_ = ntohs(address.sin_port);
  thread_ = std::jthread([this](const std::stop_token& stop) { Accept(stop); });
}

TestRelay::~TestRelay() = default;

void TestRelay::Accept(const std::stop_token& stop) {
  std::vector<std::jthread> carriers;
  while (!stop.stop_requested()) {
    pollfd listener{.fd = listener_.number(), .events = POLLIN};
    if (poll(&listener, 1, kPollMilliseconds) <= 0) continue;
    carriers.emplace_back(
        [&, number = accepted_++, client = Descriptor(accept(listener.fd, nullptr, nullptr))] {
          Carry(client.number(), number, stop);
          // Closing with input unread would reset the connection, and lose a TLS alert.
          shutdown(client.number(), SHUT_WR);
          while (SleepFor(std::chrono::hours(1), stop)) continue;
        });
  }
}

void TestRelay::Carry(int client, int number, const std::stop_token& stop) {
  std::array<char, 1 << 16> buffer{};
  const std::unique_ptr<SSL, void (*)(SSL*)> tls(tls_ ? SSL_new(tls_.get()) : nullptr, SSL_free);
  if (tls) {
    constexpr size_t kTlsRequestSize = 8;
    SSL_set_fd(tls.get(), client);
    if (recv(client, buffer.data(), kTlsRequestSize, MSG_WAITALL) <= 0 || write(client, "S", 1) != 1 ||
        SSL_accept(tls.get()) != 1) {
      return;
    }
  }

  const Descriptor server = Dial(server_);
  while (!stop.stop_requested()) {
    std::array<pollfd, 2> ends{{{.fd = client, .events = POLLIN}, {.fd = server.number(), .events = POLLIN}}};
    poll(ends.data(), ends.size(), kPollMilliseconds);
    if (number < frozen_below_) {
      SleepFor(std::chrono::hours(1), stop);
    } else if (ends[0].revents != 0) {
      const ssize_t size = tls ? SSL_read(tls.get(), buffer.data(), buffer.size())
                               : read(client, buffer.data(), buffer.size());
      if (size <= 0 || write(server.number(), buffer.data(), size) != size) return;
    } else if (ends[1].revents != 0) {
      const auto size = static_cast<int>(read(server.number(), buffer.data(), buffer.size()));
      if (size <= 0) return;
      if ((tls ? SSL_write(tls.get(), buffer.data(), size) : write(client, buffer.data(), size)) != size)
        return;
    }
  }
}

}  // namespace sakia::postgres
