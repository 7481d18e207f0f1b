#include "source/mongodb/preparation.h"

#include <set>

#include "source/mongodb/oplog.h"

namespace sakia::mongodb {
namespace {

constexpr uint64_t kWireVersionOf6 = 17;

Status CheckServer(Fields server) {
  const auto refusal = [](std::string_view why) {
    return Error(Code::kMisconfigured, "the MongoDB source {}", why);
  };
  if (server.Has("internal.documentdb_versions"))
    return refusal("is Azure DocumentDB, which is not supported");
  if (server.Bytes("msg") == "isdbgrid")
    return refusal("is a sharded cluster, which is not supported (PSYNC_S1341)");
  if (server.Bytes("setName").empty()) {
    return refusal(
        "is not part of a replica set, and so has no change streams (PSYNC_S1342). Start mongod with "
        "--replSet rs0, "
        "then run rs.initiate() once. One member is enough.");
  }
  return server.Integer("maxWireVersion") < kWireVersionOf6 ? refusal("is older than 6.0. Upgrade it.")
                                                            : Status();
}

// Whether the user may do all of `actions` to a collection, or with no `collection` to some.
bool May(Fields login, std::string_view database, std::string_view collection,
         std::set<std::string_view> actions) {
  for (const Fields privilege : login.Children("authenticatedUserPrivileges")) {
    const Fields on = privilege.Child("resource");
    const auto covers = [&](const char* part, std::string_view name) {
      return on.Has(part) && (on.Bytes(part).empty() || name.empty() || on.Bytes(part) == name);
    };
    if (!on.Has("anyResource") && !(covers("db", database) && covers("collection", collection))) continue;
    const Fields granted = privilege.Child("actions");
    for (const std::string_view place : granted.Keys())
      actions.erase(granted.Bytes(std::string(place).c_str()));
  }
  return actions.empty();
}

}  // namespace

MongoOptions AsSource(MongoOptions address) {
  address.purpose = "source";
  address.roles = fmt::format("the read role on what it syncs, and the right to write {}", kMarks);
  address.connect_timeout = std::chrono::seconds(3);
  address.reply_timeout = std::chrono::seconds(15);
  return address;
}

Result<std::vector<Preparation::Step>> FindMissingSteps(Database& database,
                                                        MongoSourceOptions::PostImages post_images) {
  SAKIA_ASSIGN(const auto session, Session::Start(database));
  SAKIA_ASSIGN(const Document server, session->Run(Document("hello", 1)));
  SAKIA_TRY(CheckServer(server.fields()));
  SAKIA_ASSIGN(const Document status, session->Run(Document("connectionStatus", 1, "showPrivileges", true)));
  const Fields login = status.fields().Child("authInfo");
  std::vector<Preparation::Step> steps;
  if (!login.Has("authenticatedUsers.0")) {
    // This fails if the server wants a login.
    SAKIA_TRY(session->Run(Document("listCollections", 1, "filter", Document("name", ""))).status());
    return steps;
  }

  const std::string& name = database.name();
  const auto grant = [&](std::string_view why, std::string_view role) {
    steps.push_back(
        {fmt::format("{} (PSYNC_S1307).", why),
         fmt::format(R"(db.getSiblingDB({}).grantRolesToUser({}, [{{role: "{}", db: {}}}]))",
                     JsonString(login.Bytes("authenticatedUsers.0.db")),
                     JsonString(login.Bytes("authenticatedUsers.0.user")), role, JsonString(name))});
  };
  if (!May(login, name, "", {"find", "changeStream", "listCollections"}))
    grant("Lets the user read the collections and their changes", "read");
  if (!May(login, name, kMarks, {"insert", "update"}))
    grant(fmt::format("Lets the user write {}; a role for that collection alone will also do", kMarks),
          "readWrite");
  if (post_images == MongoSourceOptions::PostImages::kAutoConfigure && !May(login, name, "", {"collMod"}))
    grant("Lets the user turn post-images on", "dbAdmin");
  return steps;
}

}  // namespace sakia::mongodb
