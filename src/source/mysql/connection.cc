#include "source/mysql/connection.h"

#include <fcntl.h>
#include <mysql.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/bytes.h"

namespace sakia::mysql {
namespace {

using Tls = MysqlOptions::Tls;

constexpr auto kDumpByGtid = static_cast<enum_server_command>(30);

// Values are spelled as the log's are, and our pauses are not failures.
constexpr const char* kSettings =
    "SET time_zone = '+00:00', sql_mode = '', sql_select_limit = DEFAULT, sql_big_selects = 1, autocommit = "
    "1, "
    "max_execution_time = 0, net_write_timeout = 3600, transaction_isolation = 'REPEATABLE-READ'";

const char* CureOf(unsigned error) {
  switch (error) {
    case 1044:
    case 1142:
    case 1143:
    case 1227:
      return "Grant the user SELECT on the database, and REPLICATION SLAVE and REPLICATION CLIENT on *.*.";
    case 1045:
    case 1130:
      return "Check the user name, the password, and the hosts that the user may come from.";
    case 1049:
      return "Check the database's name.";
    case 1193:
      return "The source must be MySQL 8; MariaDB is not supported.";
    case 3159:
      return "Set `sslmode`, or `cacert`.";
    default:
      return nullptr;
  }
}

}  // namespace

std::string QuoteName(std::string_view name) {
  std::string quoted = "`";
  for (const char c : name) quoted.append(c == '`' ? 2 : 1, c);
  return quoted + '`';
}

std::string QuoteName(const TableName& table) {
  return QuoteName(table.schema) + '.' + QuoteName(table.name);
}

std::string QuoteText(std::string_view text) { return fmt::format("_utf8mb4 X'{}'", Hex(text)); }

Connection::Connection() : handle_(mysql_init(nullptr)) { SAKIA_CHECK(handle_ != nullptr); }

Connection::~Connection() {
  on_stop_.clear();
  mysql_close(handle_);
}

Result<std::unique_ptr<Connection>> Connection::Open(const MysqlOptions& options,
                                                     std::chrono::seconds patience,
                                                     const std::vector<std::stop_token>& stops) {
  static std::once_flag initialised;
  std::call_once(initialised, [] { SAKIA_CHECK(mysql_server_init(0, nullptr, nullptr) == 0); });
  if (std::ranges::any_of(stops, &std::stop_token::stop_requested)) return Error(Code::kCancelled, "stopped");
  std::unique_ptr<Connection> connection(new Connection());
  SAKIA_TRY(connection->Connect(options, patience).WithContext("cannot connect to the MySQL source"));
  for (const std::stop_token& stop : stops) {
    connection->on_stop_.push_back(std::make_unique<OnStop>(stop, [self = connection.get()] {
      self->stopped_ = true;
      self->Cut();
    }));
  }
  SAKIA_TRY(connection->Query(kSettings).status());
  return connection;
}

Status Connection::Connect(const MysqlOptions& options, std::chrono::seconds patience) {
  const auto set = [&](mysql_option option, unsigned number) { mysql_options(handle_, option, &number); };
  set(MYSQL_OPT_CONNECT_TIMEOUT, options.connect_timeout.count());
  set(MYSQL_OPT_READ_TIMEOUT, patience.count());
  set(MYSQL_OPT_WRITE_TIMEOUT, patience.count());
  set(MYSQL_OPT_PROTOCOL, MYSQL_PROTOCOL_TCP);
  set(MYSQL_OPT_LOCAL_INFILE, 0);
  mysql_options(handle_, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  if (options.tls != Tls::kDisable) SAKIA_TRY(SetUpTls(options));

  std::string host = options.host;
  if (!options.address_rules.empty()) {
    SAKIA_ASSIGN(const std::vector<std::string> addresses, options.address_rules.Resolve(host));
    // The certificate is checked against the name that is dialled.
    if (options.tls != Tls::kVerifyFull) host = addresses.front();
  }
  if (mysql_real_connect(handle_, host.c_str(), options.user.c_str(), options.password.c_str(),
                         options.database.c_str(), options.port, nullptr, 0) == nullptr) {
    return Failure();
  }
  if (options.tls != Tls::kDisable && mysql_get_ssl_cipher(handle_) == nullptr)
    return Error(Code::kMisconfigured,
                 "the server does not offer TLS. Turn it on there, or set `sslmode: disable`.");
  socket_.emplace(fcntl(mysql_get_socket(handle_), F_DUPFD_CLOEXEC, 0));
  return {};
}

Status Connection::SetUpTls(const MysqlOptions& options) {
  const my_bool yes = 1;
  mysql_options(handle_, MYSQL_OPT_SSL_ENFORCE, &yes);
  if (options.tls == Tls::kVerifyFull) mysql_options(handle_, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &yes);
  for (const auto& [option, pem] : {std::pair{MYSQL_OPT_SSL_CA, &options.ca_certificate},
                                    std::pair{MYSQL_OPT_SSL_CERT, &options.client_certificate},
                                    std::pair{MYSQL_OPT_SSL_KEY, &options.client_private_key}}) {
    if (pem->empty()) continue;
    SAKIA_ASSIGN(const std::string path, files_.Add(*pem));
    mysql_options(handle_, option, path.c_str());
  }
  return {};
}

Result<Rows> Connection::Query(const std::string& sql) {
  Rows rows;
  SAKIA_TRY(Each(sql, [&](std::span<const Cell> cells) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const Cell& cell : cells) row.emplace_back(cell.value_or(""));
    return Status();
  }));
  return rows;
}

Status Connection::Each(const std::string& sql, const Visit& visit, std::vector<Column>* columns) {
  if (mysql_real_query(handle_, sql.data(), sql.size()) != 0) return Failure();
  const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result(mysql_use_result(handle_),
                                                                        mysql_free_result);
  if (!result) return error_number() == 0 ? Status() : Failure();
  std::vector<Cell> cells(mysql_num_fields(result.get()));
  if (columns != nullptr) {
    for (const MYSQL_FIELD& field : std::span(mysql_fetch_fields(result.get()), cells.size()))
      columns->push_back({field.name, IS_NUM(field.type)});
  }
  while (char** const row = mysql_fetch_row(result.get())) {
    const unsigned long* const sizes = mysql_fetch_lengths(result.get());
    for (size_t i = 0; i < cells.size(); ++i)
      cells[i] = row[i] == nullptr ? Cell() : Cell(std::in_place, row[i], sizes[i]);
    if (Status status = visit(cells); !status.ok()) {
      Cut();  // Or freeing the result would read all the rest.
      return status;
    }
  }
  return error_number() == 0 ? Status() : Failure();
}

unsigned Connection::error_number() const { return mysql_errno(handle_); }

// The library's own binlog calls cannot ask by MySQL's GTIDs.
Status Connection::RequestBinlog(std::string_view request) {
  return handle_->methods->db_command(handle_, kDumpByGtid, request.data(), request.size(), /*skip_check=*/1,
                                      nullptr) == 0
             ? Status()
             : Failure();
}

Result<std::string_view> Connection::NextEvent() {
  const unsigned long size = mysql_net_read_packet(handle_);
  if (error_number() != 0) return Failure();
  const std::string_view packet(reinterpret_cast<const char*>(handle_->net.read_pos), size);
  if (!packet.starts_with('\0')) return Error(Code::kUnavailable, "MySQL ended the binlog stream");
  return packet.substr(1);
}

bool Connection::has_input() const {
  int bytes = 0;
  return ioctl(socket_->number(), FIONREAD, &bytes) == 0 && bytes > 0;
}

void Connection::Cut() { shutdown(socket_->number(), SHUT_RDWR); }

Status Connection::Failure() const {
  constexpr unsigned kTlsError = 2026;
  if (stopped_) return Error(Code::kCancelled, "stopped");
  const char* cure = CureOf(error_number());
  if (error_number() == kTlsError && !socket_) cure = "Check `sslmode` and `cacert`.";
  if (cure != nullptr) return Error(Code::kMisconfigured, "{}. {}", mysql_error(handle_), cure);
  return Error(Code::kUnavailable, "MySQL: {}", mysql_error(handle_));
}

}  // namespace sakia::mysql
