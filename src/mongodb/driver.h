// Commands, snapshot reads and transactions on one database. The doorway to libmongoc.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "mongodb/document.h"
#include "mongodb/options.h"

namespace sakia::mongodb {

// Safe to share between threads. Outlives its sessions.
class Database {
 public:
  // Checks the options, and does not connect yet.
  static Result<std::unique_ptr<Database>> Make(const MongoOptions& options);
  ~Database();

  const std::string& name() const { return name_; }
  // With no password.
  const std::string& address() const { return address_; }

 private:
  friend class Session;
  struct Handles;

  explicit Database(MongoOptions options);

  const MongoOptions options_;
  std::unique_ptr<Handles> handles_;
  std::string name_;
  std::string address_;
  // Of this process's latest write. A newly elected primary may not count it as committed yet.
  std::atomic<uint64_t> written_at_ = 0;
};

enum class Verb : uint8_t { kInsert, kUpdate, kDelete };

inline Document Find(std::string_view collection, const Document& filter) {
  return {"find", Text{collection}, "filter", filter};
}
inline Document Update(const Document& filter, const Document& change) { return {"q", filter, "u", change}; }
// Inserts `fields` under `id`, or overwrites what is there.
template <typename Id>
Document Replace(const Id& id, const Document& fields) {
  return {"q", Document("_id", id), "u", fields, "upsert", true};
}
inline Document Delete(const Document& filter) { return {"q", filter, "limit", 0}; }

struct Cursor {
  std::string database;
  std::string collection;
  uint32_t server = 0;
  bool bulk = false;
  uint64_t id = 0;  // Zero once there is no more.
  Document reply;
  std::vector<Fields> batch;  // In `reply`.
};

// One thread at a time. Errors are kUnavailable or kMisconfigured.
class Session {
 public:
  // Returns false to stop.
  using Visit = std::function<bool(Fields)>;

  static Result<std::unique_ptr<Session>> Start(Database& database);
  ~Session();

  // What killSessions knows it by.
  Fields id() const;

  // The server's code for the last command's error, or zero.
  uint32_t error_code() const { return error_code_; }
  // Later commands go to this database.
  void Use(std::string database) { current_database_ = std::move(database); }

  // On the primary.
  Result<Document> Run(const Document& command, bool as_admin = false);
  // Outside a transaction, returns once a majority has it.
  Result<Document> Write(Document command);
  // Each statement is a document to insert, or what Update, Replace or Delete makes. Returns how many
  // documents they matched.
  Result<uint64_t> Write(Verb verb, std::string_view collection, const List& statements);

  // `command` is a `find`. Outside a transaction, all of a session's see one snapshot, which holds this
  // process's earlier writes. With `bulk` it may go to a secondary, which waits until it has that snapshot.
  Status Find(Document command, const Visit& visit, bool bulk = false);

  // Runs `body` again after a conflict or a change of primary, and repeats a commit whose outcome is unknown,
  // which the server takes only once. Returns once a majority has it.
  Status Transact(const std::function<Status()>& body);

  // Visits all that a command gives through a cursor.
  Status Each(const Document& command, const Visit& visit);

  // For a command that gives a cursor.
  Result<Cursor> Open(const Document& command, bool bulk = false);
  // `wait` is for a change stream. A zero `limit` leaves the number of documents to the server.
  Status Continue(Cursor& cursor, Duration wait = {}, int limit = 0);
  void Close(const Cursor& cursor);

 private:
  struct Handles;

  explicit Session(Database& database);
  // A zero `server` is the primary.
  Result<Document> Send(const Document& command, const char* database, uint32_t server, bool bulk);
  Status Commit(const std::function<bool()>& may_retry);
  Status Drain(Cursor& cursor, const Visit& visit);
  void NoteWrite();

  Database& database_;
  std::string current_database_;
  uint32_t error_code_ = 0;
  std::unique_ptr<Handles> handles_;
  ClusterTime snapshot_;
  bool in_transaction_ = false;
  bool transient_ = false;  // Whether the last error is one that a new transaction may not meet.
};

}  // namespace sakia::mongodb
