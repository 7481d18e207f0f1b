#include "source/mysql/preparation.h"

#include <algorithm>
#include <array>
#include <map>

namespace sakia::mysql {
namespace {

using Steps = std::vector<Preparation::Step>;

struct Setting {
  const char* name;
  const char* value;
  const char* why;
  const char* statement;
};

constexpr std::array<Setting, 7> kSettings = {{
    {"log_bin", "ON", "Turns the binlog on.", "mysqld without --skip-log-bin"},
    {"gtid_mode", "ON", "Gives each transaction an id to resume from.",
     "SET PERSIST enforce_gtid_consistency = ON; SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode "
     "= ON_PERMISSIVE; "
     "SET PERSIST gtid_mode = ON;"},
    {"binlog_format", "ROW", "Logs rows, not statements.", "SET PERSIST binlog_format = ROW;"},
    {"binlog_row_image", "FULL", "Logs every column of a row.", "SET PERSIST binlog_row_image = FULL;"},
    {"binlog_row_value_options", "", "Logs JSON values whole.", "SET PERSIST binlog_row_value_options = '';"},
    {"binlog_order_commits", "ON", "Makes commits visible in the log's order.",
     "SET PERSIST binlog_order_commits = ON;"},
    {"log_slave_updates", "ON", "Logs what this server replicates. Restart it afterwards.",
     "SET PERSIST_ONLY log_slave_updates = ON;"},
}};

Status CheckSettings(Connection& connection, Steps& steps) {
  std::string names = "'version'";
  for (const Setting& setting : kSettings) names += fmt::format(", '{}'", setting.name);
  SAKIA_ASSIGN(const Rows rows,
               connection.Query(fmt::format("SHOW GLOBAL VARIABLES WHERE variable_name IN ({})", names)));
  for (const Setting& setting : kSettings) {
    const auto differs = [&](const auto& row) { return row[0] == setting.name && row[1] != setting.value; };
    if (std::ranges::any_of(rows, differs)) steps.push_back({setting.why, setting.statement});
  }
  return {};
}

// Returns whether it has both.
Result<bool> CheckGrants(Connection& connection, Steps& steps) {
  SAKIA_ASSIGN(const Rows grants, connection.Query("SHOW GRANTS"));
  const auto has = [&](std::string_view privilege) {
    return std::ranges::any_of(grants, [&](const auto& row) {
      const size_t end = row[0].find(" ON *.* TO ");
      return end != std::string::npos &&
             std::min(row[0].find(privilege), row[0].find("ALL PRIVILEGES")) < end;
    });
  };
  if (has("REPLICATION SLAVE") && has("REPLICATION CLIENT")) return true;
  SAKIA_ASSIGN(const Rows current, connection.Query("SELECT CURRENT_USER()"));
  const std::string_view account = current.at(0).at(0);
  const size_t at = account.rfind('@');
  steps.push_back({"Lets the user read the binlog.",
                   fmt::format("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}@{};",
                               QuoteName(account.substr(0, at)), QuoteName(account.substr(at + 1)))});
  return false;
}

Status CheckFilters(Connection& connection, const std::string& database, Steps& steps) {
  constexpr unsigned kSyntaxError = 1064;
  Result<Rows> status = connection.Query("SHOW BINARY LOG STATUS");
  if (connection.error_number() == kSyntaxError)
    status = connection.Query("SHOW MASTER STATUS");  // Before 8.2.
  SAKIA_TRY(status.status());
  for (const auto& row : *status) {
    const auto lists_it = [&](const std::string& list) {
      return (',' + list + ',').find(',' + database + ',') != std::string::npos;
    };
    if (row[2].empty() ? lists_it(row[3]) : !lists_it(row[2]))
      steps.push_back(
          {"Logs the database's changes.", "mysqld without --binlog-do-db and --binlog-ignore-db"});
  }
  return {};
}

}  // namespace

Result<Steps> FindMissingSteps(Connection& connection, const std::string& database) {
  Steps steps;
  SAKIA_TRY(CheckSettings(connection, steps));
  SAKIA_ASSIGN(const bool granted, CheckGrants(connection, steps));
  if (granted) SAKIA_TRY(CheckFilters(connection, database, steps));
  return steps;
}

}  // namespace sakia::mysql
