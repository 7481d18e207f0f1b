// The part of Connection that sends many prepared statements in one round trip.
#include <libpq-fe.h>

#include "postgres/connection.h"

namespace sakia::postgres {

Result<std::vector<Rows>> Connection::Run(std::span<const Statement> statements) {
  PGconn* const connection = connection_.get();
  sqlstate_.clear();
  failed_ = true;
  if (PQenterPipelineMode(connection) == 0) return Broken();
  std::vector<bool> wanted;  // For each result that is due.
  for (const Statement& statement : statements) SAKIA_TRY(Enqueue(statement, wanted));
  if (PQpipelineSync(connection) == 0) return Broken();
  wanted.push_back(false);
  SAKIA_TRY(Flush());

  SAKIA_TRY(FinishRollback());
  std::vector<Rows> all;
  for (const bool keep : wanted) {
    SAKIA_ASSIGN(Rows rows, NextResult());
    if (keep) all.push_back(std::move(rows));
  }
  if (PQexitPipelineMode(connection) == 0) return Broken();
  failed_ = false;
  return all;
}

Status Connection::Enqueue(const Statement& statement, std::vector<bool>& wanted) {
  const auto [entry, is_new] =
      statement_names_.try_emplace(statement.sql, std::to_string(statement_names_.size()));
  const char* name = entry->second.c_str();
  if (is_new) {
    if (PQsendPrepare(connection_.get(), name, statement.sql, 0, nullptr) == 0) return Broken();
    wanted.push_back(false);
  }
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string& parameter : statement.parameters) {
    values.push_back(parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  constexpr int kBinary = 1;
  const std::vector<int> formats(values.size(), kBinary);
  wanted.push_back(true);
  const int sent = PQsendQueryPrepared(connection_.get(), name, static_cast<int>(values.size()),
                                       values.data(), lengths.data(), formats.data(), kBinary);
  return sent == 0 ? Broken() : Status();
}

// That of a statement, or the one that ends a pipeline, which is where its transaction commits.
Result<Rows> Connection::NextResult() {
  while (busy()) SAKIA_TRY(Await());
  PGresult* const result = PQgetResult(connection_.get());
  Rows rows(result);
  const ExecStatusType kind = PQresultStatus(result);
  if (kind == PGRES_PIPELINE_SYNC) return rows;
  if (kind != PGRES_TUPLES_OK && kind != PGRES_COMMAND_OK) return ErrorOf(result);
  PQclear(PQgetResult(connection_.get()));  // Null, which follows each statement's result.
  return rows;
}

void Connection::Rollback() {
  PGconn* const connection = connection_.get();
  if (failed_) return;
  rolling_back_ = true;
  failed_ = PQenterPipelineMode(connection) == 0 ||
            PQsendQueryParams(connection, "ROLLBACK", 0, nullptr, nullptr, nullptr, nullptr, 0) == 0 ||
            PQpipelineSync(connection) == 0 || !Flush().ok();
}

Status Connection::FinishRollback() {
  if (!std::exchange(rolling_back_, false)) return {};
  SAKIA_TRY(NextResult().status());
  return NextResult().status();
}

Status Connection::CopyIn(const std::string& sql, const std::function<std::string_view()>& next) {
  failed_ = true;
  SAKIA_TRY(Execute(sql));
  for (std::string_view piece; !(piece = next()).empty();) {
    SAKIA_TRY(SendMessage(piece));
    SAKIA_TRY(Flush());
  }
  if (PQputCopyEnd(connection_.get(), nullptr) != 1) return Broken();
  SAKIA_TRY(Flush());
  SAKIA_TRY(Finish().status());
  failed_ = false;
  return {};
}

}  // namespace sakia::postgres
