apiVersion: v2
name: cache
description: One memcached server
version: 1.0.0
