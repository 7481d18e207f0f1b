// The `client_auth` section of the service config.
#pragma once

#include "cli/config_section.h"
#include "server/jwt.h"

namespace sakia {

// `source_host` may name a Supabase project.
AuthOptions ReadAuth(const ConfigSection& section, std::string_view source_host);

}  // namespace sakia
