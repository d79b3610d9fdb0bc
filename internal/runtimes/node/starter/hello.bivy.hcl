function "hello" {
  environment = "node"

  # For dependencies, give a folder with package.json as source, in place of code.
  code = "hello.js"
}

route "hello" {
  path     = "/hello"
  function = "hello"
}
