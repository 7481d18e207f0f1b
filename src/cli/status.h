// `sakia status`: streams, lag, clients and backlog.
#pragma once

#include <stop_token>
#include <string>

#include "base/json_text.h"
#include "cli/config.h"
#include "cli/terminal.h"

namespace sakia {

// Asks the server, if one can be reached, and otherwise reads the storage. `url` may be empty.
// kUnavailable, after printing all, if sync is stuck.
Status RunStatus(const ServiceConfig& config, const std::string& url);

// What can be seen from outside any server, as StatusJson.
Result<JsonText> Glance(Store& store, const ServiceConfig& config, const std::stop_token& stop);

// Puts such JSON into lines for people. Fails as RunStatus does.
Status TellStatus(std::string_view json, const Listener& tell);

}  // namespace sakia
