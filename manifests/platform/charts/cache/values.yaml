megabytes: 64
