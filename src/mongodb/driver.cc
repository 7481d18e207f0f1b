#include "mongodb/driver.h"

#include <mongoc/mongoc.h>

#include <array>
#include <mutex>

namespace sakia::mongodb {
namespace {

using namespace std::chrono_literals;

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroy<kDestroy>>;

constexpr int kMajorityTimeoutMs = 30'000;
constexpr Duration kRetryFor = 15s;

// A server's message may go on to quote the command, and so users' rows.
std::string_view WithoutDocuments(std::string_view message) { return message.substr(0, message.find(" {")); }

Status Failed(const MongoOptions& options, std::string_view message) {
  return Error(Code::kUnavailable, "the MongoDB {} failed: {}", options.purpose, WithoutDocuments(message));
}

Status Explain(const MongoOptions& options, const bson_error_t& error) {
  constexpr uint32_t kUnauthorized = 13;
  if (error.domain == MONGOC_ERROR_CLIENT && error.code == MONGOC_ERROR_CLIENT_AUTHENTICATE) {
    return Error(
        Code::kMisconfigured,
        "cannot log in to the MongoDB {}: {} Check the user name, the password and the URI's authSource.",
        options.purpose, error.message);
  }
  if (error.domain == MONGOC_ERROR_SERVER && error.code == kUnauthorized) {
    return Error(Code::kMisconfigured, "the MongoDB {} refused a command: {}. Log in as a user with {}.",
                 options.purpose, WithoutDocuments(error.message), options.roles);
  }
  if (error.domain == MONGOC_ERROR_SERVER_SELECTION) {
    return Error(Code::kUnavailable,
                 "cannot reach the MongoDB {}: {}. Check its URI, and that the replica set has a primary.",
                 options.purpose, error.message);
  }
  return Failed(options, error.message);
}

// A write can fail in a reply that says `ok`.
Status CheckWrite(const MongoOptions& options, Fields reply) {
  for (const char* path : {"writeErrors.0.errmsg", "writeConcernError.errmsg"}) {
    if (const std::string_view message = reply.Bytes(path); !message.empty()) return Failed(options, message);
  }
  return {};
}

// libmongoc initialises a reply itself, in storage that cannot be moved afterwards.
class Reply {
 public:
  Reply() = default;
  ~Reply() { bson_destroy(&bson_); }
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  bson_t* get() { return &bson_; }
  bool HasLabel(const char* label) const { return mongoc_error_has_label(&bson_, label); }
  Document Copy() const {
    Document copy;
    SAKIA_CHECK(bson_concat(copy.get(), &bson_));
    return copy;
  }

 private:
  bson_t bson_ = BSON_INITIALIZER;
};

void Load(Document reply, const char* batch, Cursor& cursor) {
  cursor.reply = std::move(reply);
  cursor.id = cursor.reply.fields().Integer("cursor.id");
  cursor.batch = cursor.reply.fields().Children(batch);
}

Status Configure(mongoc_uri_t* uri, const MongoOptions& options) {
  // Users log in to the URI's own database, or to admin, whichever database they go on to use.
  if (!options.user.empty()) mongoc_uri_set_username(uri, options.user.c_str());
  if (!options.password.empty()) mongoc_uri_set_password(uri, options.password.c_str());
  for (const auto& [name, usual] :
       {std::pair{MONGOC_URI_SERVERSELECTIONTIMEOUTMS, static_cast<int>(options.connect_timeout.count())},
        std::pair{MONGOC_URI_SOCKETTIMEOUTMS, static_cast<int>(options.reply_timeout.count())}}) {
    mongoc_uri_set_option_as_int32(uri, name, mongoc_uri_get_option_as_int32(uri, name, usual));
  }
  mongoc_uri_set_appname(uri, "sakia");
  for (const auto* host = mongoc_uri_get_hosts(uri); host && !options.address_rules.empty();
       host = host->next) {
    SAKIA_TRY(options.address_rules.Resolve(host->host)
                  .status()
                  .WithContext("cannot use the MongoDB " + options.purpose));
  }
  if (!options.database.empty() || mongoc_uri_get_database(uri) != nullptr) return {};
  return Error(Code::kMisconfigured, "the MongoDB {} has no database. Put it in `uri` or `database`.",
               options.purpose);
}

std::string AddressOf(const mongoc_uri_t* uri, std::string_view database) {
  if (const char* name = mongoc_uri_get_srv_hostname(uri))
    return fmt::format("mongodb+srv://{}/{}", name, database);
  std::string hosts;
  for (const auto* host = mongoc_uri_get_hosts(uri); host; host = host->next)
    hosts.append(hosts.empty() ? "" : ",").append(host->host_and_port);
  return fmt::format("mongodb://{}/{}", hosts, database);
}

}  // namespace

struct Database::Handles {
  Owned<mongoc_client_pool_t, mongoc_client_pool_destroy> pool;
  Owned<mongoc_read_prefs_t, mongoc_read_prefs_destroy> primary{mongoc_read_prefs_new(MONGOC_READ_PRIMARY)};
  Owned<mongoc_read_prefs_t, mongoc_read_prefs_destroy> bulk{mongoc_read_prefs_new(MONGOC_READ_PRIMARY)};
};

Database::Database(MongoOptions options)
    : options_(std::move(options)), handles_(std::make_unique<Handles>()) {}
Database::~Database() = default;

Result<std::unique_ptr<Database>> Database::Make(const MongoOptions& options) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    mongoc_log_set_handler(nullptr, nullptr);  // It may quote the URI.
    mongoc_init();
  });
  const Owned<mongoc_uri_t, mongoc_uri_destroy> uri(mongoc_uri_new_with_error(options.uri.c_str(), nullptr));
  if (!uri) {
    return Error(Code::kMisconfigured,
                 "the {}'s `uri` is not like mongodb://user:password@host:27017/database. "
                 "Percent-encode punctuation in the password, or use the `password` key.",
                 options.purpose);
  }
  SAKIA_TRY(Configure(uri.get(), options));

  std::unique_ptr<Database> database(new Database(options));
  database->name_ = options.database.empty() ? mongoc_uri_get_database(uri.get()) : options.database;
  database->address_ = AddressOf(uri.get(), database->name_);
  Handles& handles = *database->handles_;
  bson_error_t error{};
  handles.pool.reset(mongoc_client_pool_new_with_error(uri.get(), &error));
  if (!handles.pool) return Explain(options, error);
  mongoc_client_pool_set_error_api(handles.pool.get(), MONGOC_ERROR_API_VERSION_2);
  // A thread may need two sessions at once, so waiting for a free one could deadlock. Threads bound their
  // number.
  mongoc_client_pool_max_size(handles.pool.get(), INT32_MAX);
  for (const auto& [name, mode] : {std::pair{"primaryPreferred", MONGOC_READ_PRIMARY_PREFERRED},
                                   std::pair{"secondary", MONGOC_READ_SECONDARY},
                                   std::pair{"secondaryPreferred", MONGOC_READ_SECONDARY_PREFERRED},
                                   std::pair{"nearest", MONGOC_READ_NEAREST}}) {
    if (options.bulk_read_preference == name) mongoc_read_prefs_set_mode(handles.bulk.get(), mode);
  }
  return database;
}

struct Session::Handles {
  mongoc_client_t* client = nullptr;
  Owned<mongoc_client_session_t, mongoc_client_session_destroy> session;
};

Session::Session(Database& database)
    : database_(database), current_database_(database.name_), handles_(std::make_unique<Handles>()) {
  handles_->client = mongoc_client_pool_pop(database.handles_->pool.get());
}

Session::~Session() {
  handles_->session.reset();
  mongoc_client_pool_push(database_.handles_->pool.get(), handles_->client);
}

Result<std::unique_ptr<Session>> Session::Start(Database& database) {
  const Owned<mongoc_write_concern_t, mongoc_write_concern_destroy> majority(mongoc_write_concern_new());
  mongoc_write_concern_set_wmajority(majority.get(), kMajorityTimeoutMs);
  const Owned<mongoc_transaction_opt_t, mongoc_transaction_opts_destroy> transactions(
      mongoc_transaction_opts_new());
  mongoc_transaction_opts_set_write_concern(transactions.get(), majority.get());
  mongoc_transaction_opts_set_read_prefs(transactions.get(), database.handles_->primary.get());
  const Owned<mongoc_session_opt_t, mongoc_session_opts_destroy> options(mongoc_session_opts_new());
  mongoc_session_opts_set_causal_consistency(options.get(), false);  // Find sets each read's time itself.
  mongoc_session_opts_set_default_transaction_opts(options.get(), transactions.get());

  std::unique_ptr<Session> session(new Session(database));
  bson_error_t error{};
  session->handles_->session.reset(
      mongoc_client_start_session(session->handles_->client, options.get(), &error));
  if (!session->handles_->session) return Explain(database.options_, error);
  return session;
}

Fields Session::id() const {
  const bson_t* id = mongoc_client_session_get_lsid(handles_->session.get());
  return Fields({reinterpret_cast<const char*>(bson_get_data(id)), id->len});
}

Result<Document> Session::Send(const Document& command, const char* database, uint32_t server, bool bulk) {
  Document options;
  bson_error_t error{};
  SAKIA_CHECK(mongoc_client_session_append(handles_->session.get(), options.get(), &error));
  if (server != 0) bson_append_int32(options.get(), "serverId", -1, static_cast<int32_t>(server));
  const auto& preference = bulk ? database_.handles_->bulk : database_.handles_->primary;
  Reply reply;
  const bool ok = mongoc_client_command_with_opts(handles_->client, database, command.get(), preference.get(),
                                                  options.get(), reply.get(), &error);
  transient_ = !ok && reply.HasLabel("TransientTransactionError");
  error_code_ = !ok && error.domain == MONGOC_ERROR_SERVER ? error.code : 0;
  if (!ok) return Explain(database_.options_, error);
  return reply.Copy();
}

Result<Document> Session::Run(const Document& command, bool as_admin) {
  return Send(command, as_admin ? "admin" : current_database_.c_str(), 0, false);
}

Result<Document> Session::Write(Document command) {
  if (!in_transaction_)
    command.Add("writeConcern", Document("w", "majority", "wtimeout", kMajorityTimeoutMs));
  SAKIA_ASSIGN(Document reply, Run(command));
  SAKIA_TRY(CheckWrite(database_.options_, reply.fields()));
  if (!in_transaction_) NoteWrite();
  return reply;
}

Result<uint64_t> Session::Write(Verb verb, std::string_view collection, const List& statements) {
  constexpr std::array<std::pair<const char*, const char*>, 3> kWords = {
      {{"insert", "documents"}, {"update", "updates"}, {"delete", "deletes"}}};
  const auto& [name, field] = kWords.at(static_cast<size_t>(verb));
  SAKIA_ASSIGN(const Document reply, Write(Document(name, Text{collection}, field, statements)));
  return reply.fields().Integer("n");
}

void Session::NoteWrite() {
  uint32_t seconds = 0;
  uint32_t increment = 0;
  mongoc_client_session_get_operation_time(handles_->session.get(), &seconds, &increment);
  const uint64_t time = uint64_t{seconds} << 32 | increment;
  for (uint64_t known = database_.written_at_; known < time;)
    database_.written_at_.compare_exchange_weak(known, time);
}

Result<Cursor> Session::Open(const Document& command, bool bulk) {
  bson_error_t error{};
  const auto& preference = bulk ? database_.handles_->bulk : database_.handles_->primary;
  const Owned<mongoc_server_description_t, mongoc_server_description_destroy> server(
      mongoc_client_select_server(handles_->client, false, preference.get(), &error));
  if (!server) return Explain(database_.options_, error);
  // A transaction finds its own way to its server.
  Cursor cursor{.server = in_transaction_ ? 0 : mongoc_server_description_id(server.get()), .bulk = bulk};
  SAKIA_ASSIGN(Document reply, Send(command, current_database_.c_str(), cursor.server, bulk));
  const std::string_view place = reply.fields().Bytes("cursor.ns");
  cursor.database = place.substr(0, place.find('.'));
  cursor.collection = place.substr(place.find('.') + 1);
  Load(std::move(reply), "cursor.firstBatch", cursor);
  return cursor;
}

Status Session::Continue(Cursor& cursor, Duration wait, int limit) {
  Document command("getMore", cursor.id, "collection", Text{cursor.collection});
  if (wait != Duration::zero()) command.Add("maxTimeMS", wait.count());
  if (limit != 0) command.Add("batchSize", limit);
  SAKIA_ASSIGN(Document reply, Send(command, cursor.database.c_str(), cursor.server, cursor.bulk));
  Load(std::move(reply), "cursor.nextBatch", cursor);
  return {};
}

void Session::Close(const Cursor& cursor) {
  if (cursor.id == 0) return;
  // If this fails, the server times the cursor out.
  std::ignore = Send(Document("killCursors", Text{cursor.collection}, "cursors", List::Of(cursor.id)),
                     cursor.database.c_str(), cursor.server, cursor.bulk);
}

Status Session::Drain(Cursor& cursor, const Visit& visit) {
  while (std::ranges::all_of(cursor.batch, visit) && cursor.id != 0) SAKIA_TRY(Continue(cursor));
  Close(cursor);
  return {};
}

Status Session::Each(const Document& command, const Visit& visit) {
  SAKIA_ASSIGN(Cursor cursor, Open(command));
  return Drain(cursor, visit);
}

Status Session::Find(Document command, const Visit& visit, bool bulk) {
  command.Add("batchSize", INT32_MAX);
  if (!in_transaction_) {
    Document concern("level", "snapshot");
    if (snapshot_.value != 0) {
      concern.Add("atClusterTime", snapshot_);
    } else if (const ClusterTime written{database_.written_at_}; written.value != 0) {
      concern.Add("afterClusterTime", written);
    }
    command.Add("readConcern", concern);
  }
  // Only the primary may choose the snapshot's time. It also stands in for a secondary that fails.
  Result<Cursor> cursor = Open(command, bulk && snapshot_.value != 0);
  if (!cursor.ok() && !in_transaction_) cursor = Open(command);
  SAKIA_TRY(cursor.status());
  if (snapshot_.value == 0) snapshot_ = {cursor->reply.fields().Integer("cursor.atClusterTime")};
  return Drain(*cursor, visit);
}

Status Session::Transact(const std::function<Status()>& body) {
  const auto deadline = std::chrono::steady_clock::now() + kRetryFor;
  Duration pause = 1ms;
  const auto may_retry = [&] {
    SleepFor(std::exchange(pause, std::min<Duration>(2 * pause, 250ms)), {});
    return std::chrono::steady_clock::now() < deadline;
  };
  while (true) {
    bson_error_t error{};
    if (!mongoc_client_session_start_transaction(handles_->session.get(), nullptr, &error))
      return Explain(database_.options_, error);
    in_transaction_ = true;
    transient_ = false;
    Status status = body();
    in_transaction_ = false;
    if (status.ok()) {
      status = Commit(may_retry);
    } else {
      mongoc_client_session_abort_transaction(handles_->session.get(), nullptr);
    }
    if (status.ok() || !transient_ || !may_retry()) return status;
  }
}

Status Session::Commit(const std::function<bool()>& may_retry) {
  while (true) {
    Reply reply;
    bson_error_t error{};
    if (mongoc_client_session_commit_transaction(handles_->session.get(), reply.get(), &error)) break;
    transient_ = reply.HasLabel("TransientTransactionError");
    if (!reply.HasLabel("UnknownTransactionCommitResult") || !may_retry())
      return Explain(database_.options_, error);
  }
  NoteWrite();
  return {};
}

}  // namespace sakia::mongodb
