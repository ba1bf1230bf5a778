# The platform of docs/guide.md. It needs a file of ../environments, and the secret {{DB_PASSWORD}}.
name: platform
strict: true # a forgotten replacement is an error
maxPrune: 5
