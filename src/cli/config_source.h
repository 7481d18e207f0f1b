// The `replication` section of the service config.
#pragma once

#include "cli/config.h"
#include "cli/config_section.h"

namespace sakia {

void ReadSource(const ConfigSection& replication, ServiceConfig& config);

}  // namespace sakia
