// How sync is doing, as the JSON behind the status page and `sakia status`. docs/operations.md has its
// members.
#pragma once

#include "admin/monitor.h"
#include "base/json_text.h"

namespace sakia {

// `level`, `message` and `ts`, as the official admin API spells a problem.
JsonText ProblemJson(const Alert& alert);

// `in_server` is false for a monitor that has had only a glance, from outside any server.
JsonText StatusJson(const Monitor& monitor, const SourceConsole& source, std::string_view storage,
                    bool in_server);

}  // namespace sakia
