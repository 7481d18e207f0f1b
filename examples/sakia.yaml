# A service config. docs/configuration.md lists every key.
#
# `!env PS_NAME` takes a value from the environment, or from a file called .env in the working directory, which
# keeps secrets out of this file.

# The address to listen on. Use 0.0.0.0 to serve other machines, behind a proxy that speaks HTTPS.
host: 127.0.0.1
port: !env PS_PORT

replication:
  connections:
    # The database needs wal_level = logical and a publication called powersync. The role needs REPLICATION, and
    # SELECT on the tables that are synced.
    - type: postgresql
      # As in postgresql://user:password@host:5432/database
      uri: !env PS_SOURCE_URI
      # verify-full checks the server's certificate. Use disable only for a database on this machine.
      sslmode: !env PS_SOURCE_SSLMODE

# Without this section, data goes to the folder sakia-data beside this file.
# storage:
#   type: embedded
#   path: /var/lib/sakia

# Who syncs which rows. SIGHUP deploys a change.
sync_config:
  path: sync-config.yaml

# Clients present a JWT that your backend has signed. Its `sub` claim is the user's id.
client_auth:
  audience: [sakia]
  jwks:
    keys:
      # A shared secret, in base64url. `sakia token` and `sakia client` sign with it too.
      - kty: oct
        alg: HS256
        kid: development
        k: !env PS_JWT_SECRET

# For the status page at /status, and the admin API.
api:
  tokens:
    - !env PS_ADMIN_TOKEN
