// A layer over any Store that keeps the rows of large chunks as objects in S3.
//
// The chunk's directory stays in the store, so checksums need no object. An object is written once, under a
// random name, before the commit that names it. collector.h says when it goes.
#pragma once

#include <memory>

#include "store/s3/options.h"
#include "store/store.h"

namespace sakia {

// kMisconfigured if the bucket cannot be listed with these options; kUnavailable if it cannot be reached.
Result<std::unique_ptr<Store>> OffloadToS3(std::unique_ptr<Store> store, const S3Options& options);

// Deletes every object of `store`, which is about to be deleted itself.
Status DeleteFromS3(Store& store, const S3Options& options);

}  // namespace sakia
