// The `storage` section of the service config.
#pragma once

#include "cli/config.h"
#include "cli/config_section.h"

namespace sakia {

// A relative path starts at `folder`.
void ReadStorage(const ConfigSection& storage, const std::filesystem::path& folder, ServiceConfig& config);
// The same, less `object_storage`.
void ReadStorageDatabase(const ConfigSection& storage, const std::filesystem::path& folder,
                         ServiceConfig& config);

}  // namespace sakia
