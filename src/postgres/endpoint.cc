#include "postgres/endpoint.h"

#include <libpq-fe.h>
#include <openssl/x509.h>

#include <map>

namespace sakia::postgres {
namespace {

using Keywords = std::map<std::string, std::string>;

// An empty path would make libpq look in the home folder.
constexpr const char* kNoFile = "/dev/null/none";

// These override the defaults of the server, database and role.
constexpr std::string_view kSettings =
    // Statements mean what they say, and fail rather than miss rows.
    "-c search_path=pg_catalog -c standard_conforming_strings=on -c array_nulls=on -c row_security=off "
    // The server should notice if we vanish while holding a lock.
    "-c tcp_keepalives_idle=30 -c tcp_keepalives_interval=10 -c tcp_keepalives_count=6 "
    "-c statement_timeout=0 -c jit=off -c max_parallel_workers_per_gather=0 -c "
    "plan_cache_mode=force_generic_plan ";

constexpr std::string_view kSourceSettings =
    // Values are spelled as the decoder expects.
    "-c DateStyle=ISO -c TimeZone=UTC -c extra_float_digits=3 -c bytea_output=hex "
    // Statements sent together share a snapshot, and a commit waits for no standby.
    "-c default_transaction_isolation=repeatable\\ read -c synchronous_commit=local "
    // Our pauses are not failures.
    "-c lock_timeout=0 -c idle_in_transaction_session_timeout=0";

constexpr std::string_view kStorageSettings =
    // A conditional write sees the latest row, and a commit is durable, on synchronous standbys too.
    "-c default_transaction_isolation=read\\ committed -c synchronous_commit=on "
    // A process that stalls inside a transaction must not hold others up for long.
    "-c lock_timeout=30s -c idle_in_transaction_session_timeout=30s "
    // A plan is made once, perhaps while its table is empty, and must suit any size.
    "-c enable_seqscan=off -c enable_bitmapscan=off -c enable_hashjoin=off -c enable_mergejoin=off "
    "-c enable_material=off -c enable_memoize=off -c work_mem=16MB -c client_min_messages=error";

bool IsSocket(std::string_view host) { return host.starts_with('/'); }

Status Check(const PostgresOptions& options) {
  if (options.host.empty()) return NoSource();
  // libpq would take these for a list of hosts or a Unix socket.
  if (options.host.find_first_of(IsSocket(options.host) ? "," : ",/@") != std::string::npos ||
      options.tls_server_name.find_first_of(",/@") != std::string::npos) {
    return Error(Code::kMisconfigured, "the host and tls_servername must each be one name or IP address");
  }
  if (options.database.empty() || options.user.empty()) {
    return Error(Code::kMisconfigured, "set both a database and a user name");
  }
  for (const std::string* text : {&options.host, &options.tls_server_name, &options.database, &options.user,
                                  &options.password, &options.settings}) {
    if (text->find('\0') != std::string::npos) {
      return Error(Code::kMisconfigured, "a name or the password holds a NUL character; remove it");
    }
  }
  if (options.tls == PostgresOptions::Tls::kVerifyCa && options.ca_certificate.empty()) {
    return Error(Code::kMisconfigured,
                 "sslmode verify-ca without cacert would trust any public certificate. Set cacert, or use "
                 "verify-full.");
  }
  return {};
}

Result<std::vector<std::string>> LookUp(const std::string& host, const AddressRules& rules) {
  return IsSocket(host) ? std::vector<std::string>(1) : rules.Resolve(host);
}

// Puts back libpq's own default for each keyword that the environment has set.
Keywords UndoEnvironment() {
  Keywords keywords;
  PQconninfoOption* const defaults = PQconndefaults();
  SAKIA_CHECK(defaults != nullptr);
  for (const PQconninfoOption* option = defaults; option->keyword; ++option) {
    if (option->val) keywords[option->keyword] = option->compiled ? option->compiled : "";
  }
  PQconninfoFree(defaults);
  keywords.erase("service");  // It cannot be blanked, but all that it supplies is overridden.
  return keywords;
}

// A string, because libpq's arrays take an empty value to mean "ask the environment".
std::string ConnectionString(const Keywords& keywords) {
  std::string out;
  for (const auto& [keyword, value] : keywords) {
    out += keyword + "='";
    for (const char c : value) {
      if (c == '\'' || c == '\\') out += '\\';
      out += c;
    }
    out += "' ";
  }
  return out;
}

}  // namespace

Status NoSource() {
  return Error(
      Code::kMisconfigured,
      "the config has no source. Under `replication.connections`, list one with a `type` and a `uri`");
}

Result<Endpoint> Endpoint::Resolve(const PostgresOptions& options, Purpose purpose,
                                   const std::stop_token& stop) {
  SAKIA_TRY(Check(options));
  Keywords keywords = {
      {"target_session_attrs", options.fallbacks.empty() ? "any" : "primary"},
      {"dbname", options.database},
      {"user", options.user},
      {"password", options.password},
      {"passfile", kNoFile},
      {"replication", purpose == Purpose::kReplication ? "database" : "false"},
      {"application_name", "sakia"},
      {"client_encoding", "UTF8"},
      {"options", fmt::format("{} {}{}", options.settings, kSettings,
                              purpose == Purpose::kStorage ? kStorageSettings : kSourceSettings)},
      {"keepalives_idle", "30"},
      {"keepalives_interval", "10"},
      {"keepalives_count", "3"},
      {"tcp_user_timeout", "60000"},
      {"gssencmode", "disable"},
      {"sslmode", "disable"},
  };

  Endpoint endpoint;
  if (options.tls != PostgresOptions::Tls::kDisable) {
    keywords["sslmode"] = options.tls == PostgresOptions::Tls::kVerifyCa ? "verify-ca" : "verify-full";
    keywords["sslrootcert"] = X509_get_default_cert_file();
    if (options.tls == PostgresOptions::Tls::kUnverified) {
      keywords["sslmode"] = "require";
      keywords["sslrootcert"] = kNoFile;
    }
    keywords["sslcert"] = keywords["sslkey"] = keywords["sslcrl"] = kNoFile;
    keywords["sslpassword"] = "none";  // Or an encrypted key would prompt on the terminal.
    for (const auto& [keyword, pem] : {std::pair{"sslrootcert", &options.ca_certificate},
                                       std::pair{"sslcert", &options.client_certificate},
                                       std::pair{"sslkey", &options.client_private_key}}) {
      if (pem->empty()) continue;
      SAKIA_ASSIGN(keywords[keyword], endpoint.files_.Add(*pem));
    }
  }
  keywords.merge(UndoEnvironment());

  std::vector<PostgresOptions::Address> servers = {{options.host, options.port}};
  servers.insert(servers.end(), options.fallbacks.begin(), options.fallbacks.end());
  Status failure;
  for (const PostgresOptions::Address& server : servers) {
    const auto addresses =
        RunAside([host = server.host, rules = options.address_rules] { return LookUp(host, rules); },
                 options.connect_timeout, stop);
    if (stop.stop_requested()) return Error(Code::kCancelled, "stopped");
    failure = addresses ? addresses->status()
                        : Error(Code::kUnavailable, "looking the host up timed out. Check the name server.");
    if (!failure.ok()) continue;
    keywords["host"] =
        options.tls_server_name.empty() || IsSocket(server.host) ? server.host : options.tls_server_name;
    keywords["port"] = std::to_string(server.port);
    for (const std::string& address : **addresses) {
      keywords["hostaddr"] = address;
      endpoint.connection_strings_.push_back(ConnectionString(keywords));
    }
  }
  if (endpoint.connection_strings_.empty()) return failure;
  return endpoint;
}

}  // namespace sakia::postgres
