sakia_library(replicate
  SOURCES applier.cc backfiller.cc copier.cc deploy.cc deployment.cc feed.cc inbox.cc job.cc lease.cc op_ids.cc
          progress.cc replicator.cc row_key.cc row_placer.cc row_state.cc takeover.cc write_checkpoints.cc writer.cc
  PUBLIC sakia_rules sakia_source sakia_store Boost::headers)

sakia_test(replicate SOURCES job_test.cc writer_test.cc LIBRARIES sakia_compact sakia_testing)
