// A change stream as a log of whole rows.
//
// All complete transactions of a batch are given as one. An update's event lacks the document, unless there
// are post-images, so each updated document is then read once, in a snapshot at the end of those
// transactions. That is exact, where MongoDB's own lookup would give whatever the document has since become.
#pragma once

#include "source/mongodb/change_feed.h"

namespace sakia::mongodb {

// `feed` starts at `position`. `selection` must outlive the reader.
std::unique_ptr<LogReader> ReadChanges(std::unique_ptr<ChangeFeed> feed, const Position& position,
                                       const Selection& selection, std::stop_token stop);

}  // namespace sakia::mongodb
