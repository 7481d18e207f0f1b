// Commands that work on the stored data. On the embedded store they run in whichever process owns the folder:
// this one, or a server.
#pragma once

#include <memory>
#include <string>

#include "base/json_text.h"
#include "cli/config.h"
#include "cli/control_socket.h"
#include "store/store.h"

namespace sakia {

// `command` is a line of JSON, {"NAME": ARGUMENTS}. Prints what it says. A signal stops it cleanly, which is
// no error.
Status RunOnStore(const ServiceConfig& config, const std::string& command);

// What a running server says of itself, as StatusJson.
using OwnStatus = std::function<JsonText()>;

// Lets other processes' commands use `store`, until destroyed. The references must outlive the result, which
// is null for a store that they can open themselves.
Result<std::unique_ptr<ControlServer>> ServeCommands(const ServiceConfig& config, Store& store,
                                                     OwnStatus own_status = nullptr);

}  // namespace sakia
