// Writes a small application's history through the real rules and writer, and keeps a plain model of it.
#pragma once

#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>

#include "store/store.h"

namespace sakia {

// Users sync the `tasks` of the projects that `members` or `guests` give them, and all `notices` at
// priority 1. Every table has the columns (id, project, text); in the two lookup tables, `text` is the user.
class History {
 public:
  using Rows = std::set<std::string>;  // "table id json"

  // Starts a new stream in `store`, which serves from its first Commit.
  explicit History(Store& store);
  ~History();

  StreamId stream() const { return record_.id; }
  // The ops of all its checkpoints, ascending.
  std::vector<OpId> checkpoints() const;
  // The newest one's.
  const Position& position() const { return record_.checkpoint.position; }
  // The one that the next checkpoint will have.
  Position next_position() const;

  void Put(const std::string& table, const std::string& id, const std::string& project,
           const std::string& text);
  void Delete(const std::string& table, const std::string& id);
  // Some changes to a few rows, projects and the users "u0" and "u1", with commits and flushes between.
  void Scribble(std::mt19937_64& random, int changes);
  // Stores what there is, as in the middle of a source transaction.
  void Flush();
  OpId Commit();
  void Retire();

  // From the model alone.
  Rows Expected(const std::string& user, OpId checkpoint) const;

 private:
  struct Parts;
  using Tables = std::map<std::string, std::map<std::string, std::pair<std::string, std::string>>>;

  StreamRecord record_;
  std::unique_ptr<Parts> parts_;
  Tables tables_;
  std::map<OpId, Tables> committed_;
  uint64_t commits_ = 0;
};

}  // namespace sakia
