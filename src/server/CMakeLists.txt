sakia_library(server
  SOURCES api_error.cc authenticator.cc bson_reader.cc checkpoint_wait.cc compression.cc connection.cc http.cc
          http_stream.cc jwk.cc jwt.cc outbox.cc request_body.cc request_reader.cc router.cc rsocket_frames.cc
          rsocket_peer.cc server.cc sync_stream.cc websocket.cc
  PUBLIC sakia_sync
  PRIVATE Boost::headers Boost::url mongo::bson_shared OpenSSL::Crypto PkgConfig::isal PkgConfig::libzstd ZLIB::ZLIB)

sakia_test(server
  SOURCES authenticator_test.cc connection_test.cc jwt_test.cc request_body_test.cc
  LIBRARIES sakia_server OpenSSL::Crypto)
sakia_fuzzer(jwt sakia_server)
sakia_fuzzer(request sakia_server)
sakia_fuzzer(rsocket sakia_server)
