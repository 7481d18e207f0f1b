// Reads the binlog, as a replica would.
#pragma once

#include "source/mysql/gtid_set.h"
#include "source/mysql/mysql_source.h"

namespace sakia::mysql {

// Gives the transactions that are not in `done`. `selection` must outlive the reader.
// kLost if the server no longer has them all.
Result<std::unique_ptr<LogReader>> OpenBinlog(const MysqlOptions& options, const Selection& selection,
                                              const GtidSet& done, const std::stop_token& stop);

}  // namespace sakia::mysql
