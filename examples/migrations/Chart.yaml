apiVersion: v2
name: shop
description: An application whose database is migrated once for each image
version: 0.1.0
