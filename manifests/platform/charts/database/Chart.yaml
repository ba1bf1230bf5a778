apiVersion: v2
name: database
description: One PostgreSQL server, whose password is in the Secret named like the release
version: 1.0.0
