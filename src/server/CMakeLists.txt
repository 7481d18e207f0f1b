sakia_library(server
  SOURCES api_error.cc connection.cc http.cc http_stream.cc jwk.cc jwt.cc request_body.cc request_reader.cc
          router.cc server.cc
  PUBLIC sakia_sync
  PRIVATE Boost::headers Boost::url OpenSSL::Crypto)

sakia_test(server
  SOURCES connection_test.cc jwt_test.cc request_body_test.cc
  LIBRARIES sakia_server OpenSSL::Crypto)
