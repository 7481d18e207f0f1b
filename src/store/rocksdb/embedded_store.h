// The default Store: RocksDB in a folder that one process owns.
#pragma once

#include <filesystem>
#include <memory>

#include "base/clock.h"
#include "store/store.h"

namespace sakia {

// Creates the folder if need be. Leases of an earlier process are void, since it cannot write any more.
// `clock` must outlive the store.
//
// kFenced:        another process has the folder.
// kMisconfigured: it cannot be written, or has a newer format. It is left untouched.
Result<std::unique_ptr<Store>> OpenEmbeddedStore(const std::filesystem::path& folder, const Clock& clock);

// Deletes the store's own files, and the folder if it holds no others. Fails as OpenEmbeddedStore does.
Status DeleteEmbeddedStore(const std::filesystem::path& folder);

}  // namespace sakia
