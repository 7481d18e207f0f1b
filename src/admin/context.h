// What the admin routes work with.
#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "admin/largest_buckets.h"
#include "admin/monitor.h"
#include "base/json_text.h"
#include "rules/resolver.h"
#include "server/routes.h"
#include "source/source.h"

namespace sakia {

struct AdminOptions {
  std::string source_id;
  std::string source_tag;
  std::string storage;  // For people.
  rules::Limits limits;
  // False if the service config names a sync config, which the next start would deploy again.
  bool may_deploy = false;
  bool may_execute_sql = false;
  std::function<void()> on_deployed;
};

// Safe to share between threads.
struct AdminContext {
  Store& store;
  Source& source;
  SourceConsole& console;
  const Monitor& monitor;
  const AdminOptions options;
  LargestBuckets largest_buckets;
  std::stop_source stop;
};

// Answers one route. It may wait on the store or the source. kInvalid is the request's fault.
using AdminHandler = Result<Reply> (*)(AdminContext&, const AdminRequest&);

inline Reply DataReply(const JsonText& data) { return {200, JsonText::Object({{"data", data}}).text()}; }

}  // namespace sakia
