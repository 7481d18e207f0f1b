// A stand-in for the network between us and the tests' Postgres, on loopback.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "postgres/system.h"
#include "source/postgres/postgres_source.h"

struct ssl_ctx_st;

namespace sakia::postgres {

// A self-signed certificate and its key, as PEM text.
struct Credentials {
  static Credentials Make(const std::string& name);

  std::string certificate;
  std::string key;
};

class TestRelay {
 public:
  // With `tls` it speaks TLS to its clients, and with `trusted_client` it admits only that certificate.
  explicit TestRelay(PostgresOptions server, const Credentials* tls = nullptr,
                     const Credentials* trusted_client = nullptr);
  ~TestRelay();

  uint16_t port() const { return port_; }

  // The connections made so far stay open, but carry nothing more.
  void Freeze() { frozen_below_ = accepted_.load(); }

 private:
  void Accept(const std::stop_token& stop);
  void Carry(int client, int number, const std::stop_token& stop);

  const PostgresOptions server_;
  std::shared_ptr<ssl_ctx_st> tls_;
  Descriptor listener_;
  uint16_t port_ = 0;
  std::atomic<int> accepted_ = 0;
  std::atomic<int> frozen_below_ = 0;
  std::jthread thread_;
};

}  // namespace sakia::postgres
