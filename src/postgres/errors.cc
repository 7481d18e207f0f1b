#include "postgres/errors.h"

#include <array>

namespace sakia::postgres {
namespace {

constexpr std::string_view kPoolerCure =
    "Sakia needs a direct connection: use the address of Postgres itself, not of a connection pooler";

struct Diagnosis {
  std::string_view symptom;
  Code code;
  std::string_view cure;
};

constexpr auto kBySqlState = std::to_array<Diagnosis>({
    {"22P05", Code::kMisconfigured, "Correct that value, which has no form in UTF-8"},
    {"26000", Code::kMisconfigured, kPoolerCure},
    {"28000", Code::kMisconfigured,
     "Check the user name and sslmode, and that pg_hba.conf admits this user from this machine"},
    {"28P01", Code::kMisconfigured, "Check the user name and password"},
    {"3D000", Code::kMisconfigured, "Check the database name"},
    {"42501", Code::kMisconfigured, "Grant that right to the role that Sakia connects as"},
    {"42P05", Code::kMisconfigured, kPoolerCure},
    {"53300", Code::kUnavailable, "Close other connections, or raise that limit"},
    {"53400", Code::kMisconfigured,
     "Drop an unused slot (see pg_replication_slots), or raise max_replication_slots and restart Postgres"},
});

// libpq's own errors have no code. The first match counts.
constexpr auto kByText = std::to_array<Diagnosis>({
    {"no password supplied", Code::kMisconfigured, "Set a password for this connection"},
    {"does not support SSL", Code::kMisconfigured,
     "Turn on ssl in Postgres, or set sslmode: disable if the network is private"},
    {"does not match host name", Code::kMisconfigured,
     "Connect by a name in the certificate, or set tls_servername to one"},
    {"certificate verify failed", Code::kMisconfigured,
     "Set cacert to the certificate of the authority that signed the server's, and check that neither has "
     "expired. On a network that you trust, the key `sslmode: require` skips the check"},
    {"root certificate", Code::kMisconfigured, "Set cacert to the authority's certificate, as PEM text"},
    {"private key", Code::kMisconfigured,
     "Set client_private_key to the unencrypted key of client_certificate, as PEM text"},
    {"certificate", Code::kMisconfigured, "Check client_certificate, which holds PEM text"},
    {"unknown ca", Code::kMisconfigured, "Use a client_certificate whose authority the server trusts"},
});

std::string_view FirstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? text : text.substr(at + marker.size());
}

}  // namespace

Status StatementError(std::string_view state, std::string_view message) {
  for (const auto& [symptom, code, cure] : kBySqlState) {
    if (state == symptom) return Error(code, "{}. {}.", FirstLine(message), cure);
  }
  return Error(Code::kUnavailable, "{}", FirstLine(message));
}

Status ConnectError(std::string_view report, bool replication) {
  const std::string_view line = After(FirstLine(report), " failed: ");

  // The server's refusals read "FATAL:  28P01: message", with the first word in any language.
  if (const std::string_view coded = After(line, ":  "); coded != line && coded.find(": ") == 5) {
    const std::string_view state = coded.substr(0, 5);
    const std::string_view message = coded.substr(7);
    if (state == "08P01" && message.find("startup parameter") != std::string_view::npos) {
      return PoolerError(message);
    }
    if (state == "42501" && replication) {
      return Error(Code::kMisconfigured,
                   "{}. Run ALTER ROLE ... REPLICATION for this role (on Amazon RDS, GRANT rds_replication).",
                   message);
    }
    return StatementError(state, message);
  }

  for (const auto& [symptom, code, cure] : kByText) {
    if (line.find(symptom) != std::string_view::npos) return Error(code, "{}. {}.", line, cure);
  }
  return Error(Code::kUnavailable,
               "{}. Check the host and port, that Postgres is running, and that no firewall is in the way.",
               line);
}

Status PoolerError(std::string_view symptom) {
  return Error(Code::kMisconfigured, "{}. {}.", symptom, kPoolerCure);
}

}  // namespace sakia::postgres
