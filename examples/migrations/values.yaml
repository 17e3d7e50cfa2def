# Give each release a tag or digest of its own.
image: registry.example.com/shop:1

# A Secret with the variables that reach the database, such as PGHOST and PGPASSWORD.
databaseSecret: shop-database

port: 8080
# It must fail until the database has the schema that this image needs.
readinessPath: /ready

migration:
  command: [./migrate]
  timeoutSeconds: 600
