function "hello" {
  environment = "go"

  # This may also be a folder, with or without go.mod.
  source = "hello.go"
}

route "hello" {
  path     = "/hello"
  function = "hello"
}
