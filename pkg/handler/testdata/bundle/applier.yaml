name: greeter
