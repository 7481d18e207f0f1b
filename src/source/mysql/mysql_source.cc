#include "source/mysql/mysql_source.h"

#include "source/mysql/binlog_reader.h"
#include "source/mysql/catalog.h"
#include "source/mysql/history.h"
#include "source/mysql/preparation.h"
#include "source/mysql/table_copy.h"

namespace sakia {
namespace mysql {
namespace {

Status CheckServer(SharedConnection& shared) {
  SAKIA_ASSIGN(const auto missing, shared.With([&](Connection& connection) {
    return FindMissingSteps(connection, shared.options().database);
  }));
  return Preparation::Require(missing);
}

Result<Catalog> CatalogOf(SharedConnection& shared, const Selection& selection) {
  return shared.With([&](Connection& connection) { return ReadCatalog(connection, selection); });
}

class MysqlSession final : public SourceSession {
 public:
  MysqlSession(const MysqlOptions& options, const Selection& selection, const std::stop_token& stop)
      : connection_(options, stop), selection_(selection), stop_(stop) {}

  Status Check() { return CheckServer(connection_); }

  Result<Position> CreateLog(std::string_view /*name*/) override {
    SAKIA_ASSIGN(const GtidSet done, connection_.With(Settled));
    return PositionAfter(done);
  }

  Result<std::unique_ptr<LogReader>> OpenLog(std::string_view /*name*/, std::string_view identity,
                                             const Position& position) override {
    SAKIA_ASSIGN(const GtidSet executed, connection_.With(Settled));
    SAKIA_ASSIGN(const std::string server, Identity());
    // A replica that has taken over will do, if it has all that we have.
    const std::optional<GtidSet> done = SetOf(position);
    if (!done || !executed.Contains(*done) || (done->size() == 0 && server != identity))
      return Error(Code::kLost,
                   "the MySQL source is another server, or a failover or restore has undone changes that "
                   "were replicated");
    return OpenBinlog(connection_.options(), selection_, *done, stop_);
  }

  Result<std::string> Identity() override {
    SAKIA_ASSIGN(const Rows rows, connection_.With([](Connection& connection) {
      return connection.Query("SELECT @@server_uuid");
    }));
    return rows.at(0).at(0);
  }

  Result<Catalog> ReadCatalog() override {
    SAKIA_ASSIGN(Catalog catalog, CatalogOf(connection_, selection_));
    SAKIA_TRY(catalog.Check(/*for_copying=*/false));
    return catalog;
  }

  Result<std::unique_ptr<TableCopy>> OpenCopy(const SourceTablePtr& table, std::string_view cursor,
                                              std::stop_token stop) override {
    return OpenTableCopy(connection_.options(), table, cursor, {stop_, stop});
  }

  Status AwaitVisible(std::span<const uint64_t> /*transactions*/) override {
    return connection_.With(Settled).status();
  }

 private:
  SharedConnection connection_;
  const Selection& selection_;
  const std::stop_token stop_;
};

class MysqlSource final : public Source {
 public:
  explicit MysqlSource(MysqlOptions options) : connection_(std::move(options)) {}

  std::string default_schema() const override { return connection_.options().database; }

  Result<std::unique_ptr<SourceSession>> Connect(const Selection& selection, std::stop_token stop) override {
    auto session = std::make_unique<MysqlSession>(connection_.options(), selection, stop);
    SAKIA_TRY(session->Check());
    return session;
  }

  Result<Catalog> Inspect(const Selection& selection) override {
    SAKIA_TRY(CheckServer(connection_));
    return CatalogOf(connection_, selection);
  }

  Result<Position> Head() override {
    SAKIA_ASSIGN(const GtidSet done, connection_.With(Settled));
    return PositionAt(done.size());
  }

  Status Mark() override { return {}; }

 private:
  SharedConnection connection_;
};

}  // namespace
}  // namespace mysql

std::unique_ptr<Source> MakeMysqlSource(MysqlOptions options) {
  return std::make_unique<mysql::MysqlSource>(std::move(options));
}

}  // namespace sakia
